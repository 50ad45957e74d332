#pragma once

#include <gmock/gmock.h>

#include <string>

#include "shapejit/error.h"
#include "shapejit/module.h"

namespace shapejit::test {

// Matches a callable that throws an Error with `code`, and with `cause` in its message.
inline auto ThrowsError(const std::string& cause, ErrorCode code = ErrorCode::kInvalidArgument) {
  return ::testing::AllOf(::testing::ThrowsMessage<Error>(::testing::HasSubstr(cause)),
                          ::testing::Throws<Error>(::testing::Property(&Error::code, code)));
}

// Matches HLO text on which Module::Parse throws such an error.
inline ::testing::Matcher<const std::string&> FailsToParse(const std::string& cause,
                                                           ErrorCode code = ErrorCode::kInvalidArgument) {
  const auto make_parse_call = [](const std::string& text) { return [&text] { Module::Parse(text, "m.hlo"); }; };
  return ::testing::ResultOf(make_parse_call, ThrowsError(cause, code));
}

inline std::string MakeEntry(const std::string& body) { return "ENTRY main {\n" + body + "\n}\n"; }

}  // namespace shapejit::test

#pragma once

#include <gmock/gmock.h>

#include <string>

#include "shapejit/error.h"

namespace shapejit::test {

// Matches a function that throws an Error whose message contains `text`.
inline auto ThrowsError(const std::string& text) { return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text)); }

// The same, and the error has `code`.
inline auto ThrowsError(ErrorCode code, const std::string& text) {
  return ::testing::Throws<Error>(::testing::AllOf(::testing::Property(&Error::code, code),
                                                   ::testing::Property(&Error::what, ::testing::HasSubstr(text))));
}

}  // namespace shapejit::test

#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "shapejit/export.h"

namespace shapejit {

enum class ErrorCode : std::uint8_t {
  kInvalidArgument,    // A malformed module, a wrong buffer, a bad option.
  kUnsupported,        // Valid HLO that shapejit does not implement.
  kResourceExhausted,  // Past a stated limit, or out of memory.
  kUnavailable,        // The CPU, GPU, driver, library or cached kernel that was asked for is missing.
  kIo,
  kInternal,
};

// The only exception that shapejit throws. Messages about HLO text begin FILE:LINE:COLUMN.
class SHAPEJIT_EXPORT Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace shapejit

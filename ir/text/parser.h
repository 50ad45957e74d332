#pragma once

#include <cstdint>
#include <string_view>

#include "ir/module.h"

namespace shapejit::ir {

// Throws if a text of this size is past the limit.
void CheckTextSize(std::uint64_t bytes, std::string_view file_name);

// Reads and verifies HLO text: UTF-8, or UTF-16 with a byte-order mark. Errors begin FILE:LINE:COLUMN.
Module ParseModule(std::string_view text, std::string_view file_name);

}  // namespace shapejit::ir

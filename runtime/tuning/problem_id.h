#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/module.h"
#include "shapejit/executable.h"

namespace shapejit {

// A hash of the computation, its strides, the target, `device_model` and `thread_count`. Names and the generator are
// excluded. It names stored files, so its value must never change. `thread_count` is 0 for a record, which holds at
// every count; journals and version 1 records pass the count that they were measured with.
std::string ComputeProblemId(const ir::Module& module, const CompileOptions& options, std::string_view device_model,
                             std::int64_t thread_count = 0);

}  // namespace shapejit

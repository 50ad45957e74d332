#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/module.h"
#include "runtime/tuning/record.h"
#include "shapejit/executable.h"

// Tuning records in the cache's directories. Every `options` argument has been validated.
namespace shapejit {

// The first valid record in the order of the cache's directories. Within one, the current version goes first, and then
// version 1 by descending thread count. `options.threads` is ignored, because a schedule can change the rounding. A
// corrupt record is skipped with a warning.
std::optional<TuningRecord> FindRecord(const ir::Module& module, const CompileOptions& options,
                                       std::string_view device_model);
// Returns the file's path.
std::string StoreRecord(const TuningRecord& record);

// The options with the problem's tuned schedule, if there is a valid one and they use the cache and name no schedule.
CompileOptions WithTunedSchedule(const ir::Module& module, CompileOptions options);

}  // namespace shapejit

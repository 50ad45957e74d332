#include "runtime/tuning/record_store.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "cache/cache_directory.h"
#include "jit/key.h"
#include "runtime/cuda/driver.h"
#include "runtime/tuning/device_model.h"
#include "runtime/tuning/problem_id.h"
#include "runtime/tuning/record_index.h"
#include "shapejit/error.h"
#include "support/log.h"

namespace shapejit {
namespace {

using cache::CacheDirectory;
using cache::Subdirectory;

// One system call, so that a compile without a record opens nothing.
bool HasTuningFile(const CacheDirectory& folder, std::string_view name) {
  return access(fmt::format("{}/{}/{}", folder.path(), GetSubdirectoryName(Subdirectory::kTuning), name).c_str(),
                F_OK) == 0;
}

std::optional<TuningRecord> LoadRecord(const CacheDirectory& folder, const std::string& problem, int version) {
  const std::string name = GetRecordName(problem, version);
  if (!HasTuningFile(folder, name)) return std::nullopt;
  try {
    const std::optional<cache::TrustedDirectory> directory = folder.Open(Subdirectory::kTuning);
    const std::optional<cache::File> file = directory ? directory->Read(name) : std::nullopt;
    if (!file) return std::nullopt;
    TuningRecord record = DecodeRecord(file->contents);
    if (record.problem == problem) return record;
    throw Error(ErrorCode::kInvalidArgument, "it is the record of another problem");
  } catch (const Error& error) {
    LogWarning("tuning: {}/{}/{} is not used: {}", folder.path(), GetSubdirectoryName(Subdirectory::kTuning), name,
               error.what());
  }
  return std::nullopt;
}

bool CompilesForThisGpu(const CompileOptions& options) try {
  const std::string arch = cuda::GetDeviceArch(options.device);
  return options.arch.empty() || options.arch == arch;
} catch (const Error&) {
  return false;
}

}  // namespace

std::optional<TuningRecord> FindRecord(const ir::Module& module, const CompileOptions& options,
                                       std::string_view device_model) {
  const std::string problem = ComputeProblemId(module, options, device_model);
  for (const CacheDirectory& folder : CacheDirectory::GetAll(CurrentCacheOptions())) {
    if (auto record = LoadRecord(folder, problem, TuningRecord::kVersion)) return record;
    for (const std::int64_t thread_count : GetVersion1ThreadCounts(folder)) {
      if (auto record = LoadRecord(folder, ComputeProblemId(module, options, device_model, thread_count), 1))
        return record;
    }
  }
  return std::nullopt;
}

std::string StoreRecord(const TuningRecord& record) {
  const std::string name = GetRecordName(record.problem, TuningRecord::kVersion);
  return CacheDirectory::GetWritable(CurrentCacheOptions())
      .Write(Subdirectory::kTuning, name, EncodeRecord(record))
      .GetPath(name);
}

CompileOptions WithTunedSchedule(const ir::Module& module, CompileOptions options) {
  if (!options.cache || !options.schedule.empty() || options.target == Target::kReference) return options;
  const auto has_tuning_directory = [](const CacheDirectory& folder) { return HasTuningFile(folder, ""); };
  if (std::ranges::none_of(CacheDirectory::GetAll(CurrentCacheOptions()), has_tuning_directory)) return options;
  if (options.target == Target::kCuda && !CompilesForThisGpu(options)) return options;
  std::optional<TuningRecord> record = FindRecord(module, options, GetDeviceModel(options));
  if (!record) return options;
  // Every valid schedule is correct under every generator. The valid subset of an invalid one was never measured.
  if (const Settings invalid = RemoveInvalid(record->schedule, GetKnobRanges(options)); !invalid.empty()) {
    LogWarning("tuning: record {} sets {}, which this release does not accept. The default runs until you tune again",
               record->problem, ToString(invalid));
    return options;
  }
  LogDebug("tuning: record {}{} sets '{}'", record->problem,
           record->generator == jit::GetGeneratorHash() ? "" : ", from another generator,", ToString(record->schedule));
  return WithSettings(std::move(options), std::move(record->schedule));
}

}  // namespace shapejit

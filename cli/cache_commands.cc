#include "cli/cache_commands.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>

#include "cli/progress_bar.h"
#include "cli/table.h"
#include "shapejit/error.h"
#include "shapejit/warm.h"
#include "support/error.h"
#include "support/files.h"

namespace shapejit::cli {
namespace {

using Json = nlohmann::ordered_json;
using std::chrono::seconds;

// A path need not be UTF-8.
void PrintJson(const Json& json) { fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace)); }

std::string FormatByteSize(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

std::string FormatAge(std::chrono::system_clock::time_point time) {
  const auto age = std::chrono::duration_cast<seconds>(std::chrono::system_clock::now() - time);
  if (age >= std::chrono::days(1)) return fmt::format("{} d ago", age / std::chrono::days(1));
  if (age >= std::chrono::hours(1)) return fmt::format("{} h ago", age / std::chrono::hours(1));
  if (age >= std::chrono::minutes(1)) return fmt::format("{} min ago", age / std::chrono::minutes(1));
  return "just now";
}

std::string FormatUsage(const CacheUsage& usage) {
  return fmt::format("{} ({})", FormatCount(usage.entries, "kernel"), FormatByteSize(usage.bytes));
}

Json ToJson(const CacheUsage& usage) { return {{"entries", usage.entries}, {"bytes", usage.bytes}}; }

Json ToJson(const CacheEntryInfo& info) {
  const CacheLabel& label = info.label;
  return {{"id", info.id},
          {"op", label.op},
          {"shape", label.shapes},
          {"layout", label.layouts},
          {"window", label.window},
          {"target", label.target},
          {"producer", label.producer},
          {"bytes", info.bytes},
          {"last_use", info.last_use.time_since_epoch() / seconds(1)},
          {"path", info.path.native()}};
}

void PrintResult(const PruneResult& result, bool json) {
  if (json) {
    PrintJson({{"removed", ToJson(result.removed)}, {"kept", ToJson(result.kept)}});
  } else {
    fmt::print("removed {}, kept {}\n", FormatUsage(result.removed), FormatUsage(result.kept));
  }
}

void PrintResult(const BundleResult& result, bool json, std::string_view verb, std::string_view skip_reason) {
  if (json) {
    PrintJson({{"entries", result.kernels.entries},
               {"bytes", result.kernels.bytes},
               {"tuning_records", result.tuning_records},
               {"skipped", result.skipped}});
    return;
  }
  fmt::print("{} {} and {}\n", verb, FormatUsage(result.kernels), FormatCount(result.tuning_records, "tuning record"));
  if (result.skipped > 0) fmt::print("skipped {}: {}\n", FormatCount(result.skipped, "file"), skip_reason);
}

}  // namespace

void CacheListCommand(const CacheArguments& arguments) {
  const std::vector<CacheEntryInfo> entries = CacheManager().List(arguments.filter);
  if (arguments.json) {
    Json list = Json::array();
    for (const CacheEntryInfo& info : entries) list.push_back(ToJson(info));
    PrintJson(list);
    return;
  }
  constexpr std::size_t kShownDigits = 12;
  std::vector<Row> rows = {{"ID", "OP", "SHAPE", "LAYOUT", "WINDOW", "TARGET", "SIZE", "LAST USE"}};
  for (const CacheEntryInfo& info : entries) {
    const CacheLabel& label = info.label;
    rows.push_back({info.id.substr(0, kShownDigits), label.op, label.shapes, label.layouts, label.window, label.target,
                    FormatByteSize(info.bytes), FormatAge(info.last_use)});
  }
  PrintTable(rows);
}

void CacheShowCommand(const CacheArguments& arguments) {
  const CacheEntry entry = CacheManager().Show(arguments.id);
  if (arguments.json) {
    Json json = ToJson(entry.info);
    json["key"] = entry.key;
    json["listing"] = ListingOf(entry);
    PrintJson(json);
    return;
  }
  const CacheLabel& label = entry.info.label;
  PrintTable({{"file", entry.info.path},
              {"op", label.op},
              {"shape", label.shapes},
              {"layout", label.layouts},
              {"window", label.window},
              {"target", label.target},
              {"producer", label.producer},
              {"size", fmt::format("{}, with {} of code", FormatByteSize(entry.info.bytes),
                                   FormatByteSize(entry.binary.size()))},
              {"last use", FormatAge(entry.info.last_use)}});
  const auto print_section = [](std::string_view title, std::string_view text) {
    fmt::print("\n--- {} ---\n{}{}", title, text, text.ends_with('\n') ? "" : "\n");
  };
  print_section("key", entry.key);
  print_section(entry.source.empty() ? "assembly" : "source", ListingOf(entry));
}

void CacheStatsCommand(const CacheArguments& arguments) {
  const CacheManager manager;
  const CacheOptions& options = manager.options();
  CacheUsage total;
  Json directories = Json::array();
  std::vector<Row> rows = {{"DIRECTORY", "ACCESS", "KERNELS", "SIZE", "TUNING RECORDS"}};
  for (const CacheFolderStats& directory : manager.Stats()) {
    total = {total.entries + directory.usage.entries, total.bytes + directory.usage.bytes};
    directories.push_back({{"path", directory.directory.native()},
                           {"read_only", directory.read_only},
                           {"entries", directory.usage.entries},
                           {"bytes", directory.usage.bytes},
                           {"tuning_records", directory.tuning_records}});
    rows.push_back({directory.directory, directory.read_only ? "read-only" : "writable",
                    std::to_string(directory.usage.entries), FormatByteSize(directory.usage.bytes),
                    std::to_string(directory.tuning_records)});
  }
  if (arguments.json) {
    PrintJson({{"entries", total.entries},
               {"bytes", total.bytes},
               {"max_entries", options.max_entries},
               {"max_bytes", options.max_bytes},
               {"max_memory_bytes", options.max_memory_bytes},
               {"forbid_compile", options.forbid_compile},
               {"folders", directories}});
    return;
  }
  PrintTable(rows);
  fmt::print("\nlimits: {} and {} on disk, {} in memory\n", FormatCount(options.max_entries, "kernel"),
             FormatByteSize(options.max_bytes), FormatByteSize(options.max_memory_bytes));
  if (options.forbid_compile) fmt::print("compiles are forbidden\n");
}

void CacheVerifyCommand(const CacheArguments& arguments) {
  const CacheVerification result = CacheManager().Verify(arguments.remove);
  if (arguments.json) {
    Json damaged = Json::array();
    for (const CacheDamage& corruption : result.damaged) {
      damaged.push_back(
          {{"path", corruption.path.native()}, {"cause", corruption.cause}, {"removed", corruption.removed}});
    }
    PrintJson({{"sound", result.sound}, {"other_format", result.other_format}, {"damaged", damaged}});
  } else {
    for (const CacheDamage& corruption : result.damaged) {
      fmt::print("{}: {}{}\n", corruption.path.native(), corruption.cause, corruption.removed ? " (removed)" : "");
    }
    fmt::print("{} valid, {} corrupt, {} in another format\n", result.sound, result.damaged.size(),
               result.other_format);
  }
  if (!result.damaged.empty()) {
    throw Error(ErrorCode::kIo, fmt::format("found {}{}", FormatCount(result.damaged.size(), "corrupt file"),
                                            arguments.remove ? "" : "; --remove deletes corrupt entries"));
  }
}

void CachePruneCommand(const CacheArguments& arguments) {
  const CacheManager manager;
  PruneLimits limits = arguments.limits;
  if (limits == PruneLimits{}) limits = {manager.options().max_bytes, manager.options().max_entries};
  PrintResult(manager.Prune(limits), arguments.json);
}

void CacheClearCommand(const CacheArguments& arguments) { PrintResult(CacheManager().Clear(), arguments.json); }

void CacheExportCommand(const CacheArguments& arguments) {
  const BundleResult result = CacheManager().Export(arguments.bundle_path, arguments.filter);
  // Text after the bundle would corrupt it.
  if (ResolveOutputTarget(arguments.bundle_path).descriptor == STDOUT_FILENO) dup2(STDERR_FILENO, STDOUT_FILENO);
  PrintResult(result, arguments.json, "exported", "corrupt, or in another format");
}

void CacheImportCommand(const CacheArguments& arguments) {
  PrintResult(CacheManager().Import(arguments.bundle_path), arguments.json, "imported",
              "existing tuning records take precedence");
}

void CacheWarmCommand(const CacheArguments& arguments) {
  const std::vector<std::filesystem::path> paths(arguments.module_paths.begin(), arguments.module_paths.end());
  const WarmResult result = [&] {
    const ProgressBar bar("warming");
    return WarmCache(paths, arguments.options, [&](std::size_t done_count) {
      bar.Show(static_cast<double>(done_count) / static_cast<double>(paths.size()),
               fmt::format("{}/{}", done_count, paths.size()));
    });
  }();
  const CompileStats& stats = result.stats;
  if (arguments.json) {
    PrintJson({{"modules", result.modules},
               {"kernels", stats.kernels},
               {"compiled", stats.compiled},
               {"loaded", stats.loaded},
               {"errors", result.errors}});
  } else {
    fmt::print("modules={} kernels={} compiled={} loaded={}\n", result.modules, stats.kernels, stats.compiled,
               stats.loaded);
  }
  std::string errors;
  for (const std::string& error : result.errors) errors += (errors.empty() ? "" : "\n") + error;
  if (!errors.empty()) throw Error(ErrorCode::kInvalidArgument, errors);
}

}  // namespace shapejit::cli

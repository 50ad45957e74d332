#pragma once

#include <string>
#include <vector>

#include "shapejit/cache.h"
#include "shapejit/executable.h"

// What each `shapejit cache` command does, apart from the parsing of its flags. Each throws Error on failure.
namespace shapejit::cli {

struct CacheArguments {
  CacheFilter filter;
  PruneLimits limits;
  std::string id;
  std::string bundle_path;
  std::vector<std::string> module_paths;
  CompileOptions options;
  bool remove = false;
  bool json = false;
};

void CacheListCommand(const CacheArguments& arguments);
void CacheShowCommand(const CacheArguments& arguments);
void CacheStatsCommand(const CacheArguments& arguments);
void CacheVerifyCommand(const CacheArguments& arguments);
void CachePruneCommand(const CacheArguments& arguments);
void CacheClearCommand(const CacheArguments& arguments);
void CacheExportCommand(const CacheArguments& arguments);
void CacheImportCommand(const CacheArguments& arguments);
void CacheWarmCommand(const CacheArguments& arguments);

}  // namespace shapejit::cli

#pragma once

// A bundle is a gzipped tar file of entries and tuning records. docs/cache.md gives the format. Failures throw Error.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "cache/cache_directory.h"
#include "shapejit/cache.h"

namespace shapejit::cache {

using MemberFn = std::function<void(Subdirectory subdirectory, const std::string& name, std::string_view contents)>;

// `produce` calls `add` for each member. `path` is replaced only when the bundle is complete.
void WriteBundle(const std::filesystem::path& path, const std::function<void(const MemberFn& add)>& produce);

// Validates the whole bundle, then calls `visit` on each member. Entries and records must each fit within `limit`.
void ReadBundle(const std::filesystem::path& path, const CacheUsage& limit, const MemberFn& visit);

}  // namespace shapejit::cache

#include "jit/x86/code_pages.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <tuple>

#include "support/error.h"
#include "support/files.h"
#include "support/log.h"

namespace shapejit::jit {

CodePages::CodePages(std::span<const std::span<const std::byte>> functions) {
  for (const auto function : functions) offsets_.push_back(offsets_.back() + ((function.size() + 63) / 64 * 64));
  const std::size_t size = offsets_.back();
  if (size == 0) return;
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (pages == MAP_FAILED) ThrowError(ErrorCode::kResourceExhausted, "out of memory for {} bytes of code", size);
  start_ = static_cast<std::byte*>(pages);
  for (std::size_t i = 0; i < functions.size(); ++i) std::ranges::copy(functions[i], start_ + offsets_[i]);
  if (mprotect(pages, size, PROT_READ | PROT_EXEC) != 0) {
    const std::string cause = std::generic_category().message(errno);
    munmap(pages, size);
    ThrowError(ErrorCode::kUnavailable, "this process may not make generated code executable: {}", cause);
  }
}

CodePages::~CodePages() {
  if (start_ == nullptr) return;
  if (keeps_addresses_) {
    // The perf map cannot retire an entry, so no later code may get these addresses. This frees only the memory.
    std::ignore = mmap(start_, offsets_.back(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  } else {
    munmap(start_, offsets_.back());
  }
}

bool CodePages::IsPerfMapEnabled() {
  const char* setting = std::getenv("SHAPEJIT_PERF_MAP");  // NOLINT(concurrency-mt-unsafe): nothing here sets it.
  return setting != nullptr && std::string_view(setting) == "1";
}

void CodePages::AddToPerfMap(std::size_t index, std::string_view name) const {
  const std::string path = fmt::format("/tmp/perf-{}.map", getpid());
  const std::string line = fmt::format("{:x} {:x} shapejit {}\n", reinterpret_cast<std::uintptr_t>(GetFunction(index)),
                                       offsets_[index + 1] - offsets_[index], name);
  try {
    AppendFile(AT_FDCWD, path, S_IRUSR | S_IWUSR, path).Append(line);
  } catch (const Error& error) {
    LogWarning("{}", error.what());
  }
}

}  // namespace shapejit::jit

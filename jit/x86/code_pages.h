#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace shapejit::jit {

// Machine code in a private mapping that is never writable and executable at once.
class CodePages {
 public:
  explicit CodePages(std::span<const std::span<const std::byte>> functions);
  CodePages(const CodePages&) = delete;
  CodePages& operator=(const CodePages&) = delete;
  ~CodePages();

  // Returns the address of `functions[index]`, which is a multiple of 64.
  void* GetFunction(std::size_t index) const { return start_ + offsets_[index]; }

  // Whether SHAPEJIT_PERF_MAP enables /tmp/perf-PID.map, from which `perf` reads the names of generated code.
  static bool IsPerfMapEnabled();
  void AddToPerfMap(std::size_t index, std::string_view name) const;

 private:
  std::byte* start_ = nullptr;
  std::vector<std::size_t> offsets_{0};  // The offset of each function, followed by the total size.
  bool keeps_addresses_ = IsPerfMapEnabled();
};

}  // namespace shapejit::jit

#include "jit/x86/code_pages.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <set>

namespace shapejit::jit {
namespace {

TEST(CodePagesTest, NeverReusesAnAddressThatThePerfMapMayName) {
  const std::array code = {std::byte{0xc3}};  // ret
  const std::array functions = {std::span<const std::byte>(code)};
  std::set<void*> addresses;
  setenv("SHAPEJIT_PERF_MAP", "1", 1);  // NOLINT(concurrency-mt-unsafe)
  for (int i = 0; i < 8; ++i) addresses.insert(CodePages(functions).GetFunction(0));
  unsetenv("SHAPEJIT_PERF_MAP");  // NOLINT(concurrency-mt-unsafe)
  EXPECT_EQ(addresses.size(), 8);
}

}  // namespace
}  // namespace shapejit::jit

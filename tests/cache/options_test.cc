#include <gmock/gmock.h>

#include <cstdlib>

#include "tests/cache/fixture.h"

namespace shapejit::cache {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Runs `check` in a child process that has only these variables.
void WithEnvironment(const std::vector<std::pair<const char*, const char*>>& variables,
                     const std::function<void()>& check) {
  EXPECT_TRUE(WaitForSuccess(ForkChild([&] {
    clearenv();
    for (const auto& [name, value] : variables) setenv(name, value, 1);
    check();
  })));
}

TEST(CacheOptionsTest, ChoosesTheDirectory) {
  const auto expect_directory = [](const char* path) {
    return [=] { EXPECT_EQ(CacheOptions::FromEnvironment().directory, path); };
  };
  WithEnvironment({{"HOME", "/h"}}, expect_directory("/h/.cache/shapejit"));
  WithEnvironment({{"HOME", "/h"}, {"XDG_CACHE_HOME", "relative"}, {"SHAPEJIT_CACHE_DIR", ""}},
                  expect_directory("/h/.cache/shapejit"));
  WithEnvironment({{"HOME", "/h"}, {"XDG_CACHE_HOME", "/x"}}, expect_directory("/x/shapejit"));
  WithEnvironment({{"XDG_CACHE_HOME", "/x"}, {"SHAPEJIT_CACHE_DIR", "/c"}}, expect_directory("/c"));
}

TEST(CacheOptionsTest, WithoutHomeWarnsOnceAndUsesMemory) {
  WithEnvironment({}, [] {
    const std::string log = CaptureStderr([] {
      for (int n = 0; n < 3; ++n) EXPECT_EQ(GetKernel(Cache::Default(), n), Origin::kCompiled);
      EXPECT_EQ(GetKernel(Cache::Default(), 0), Origin::kMemory);
    });
    EXPECT_EQ(CountLines(log), 1);
    EXPECT_THAT(log, HasSubstr("HOME"));
  });
}

TEST(CacheOptionsTest, ReadsEverySetting) {
  WithEnvironment({{"SHAPEJIT_CACHE_READ_ONLY_DIRS", "/a::/b"},
                   {"SHAPEJIT_CACHE_MAX_SIZE", "2G"},
                   {"SHAPEJIT_CACHE_MAX_ENTRIES", "7"},
                   {"SHAPEJIT_CACHE_MAX_MEMORY", "1k"},
                   {"SHAPEJIT_CACHE_FORBID_COMPILE", "1"}},
                  [] {
                    const CacheOptions options = CurrentCacheOptions();
                    EXPECT_THAT(options.read_only_directories, ElementsAre("/a", "/b"));
                    EXPECT_EQ(options.max_bytes, std::uint64_t{2} << 30);
                    EXPECT_EQ(options.max_entries, 7);
                    EXPECT_EQ(options.max_memory_bytes, 1024);
                    EXPECT_TRUE(options.forbid_compile);
                  });
}

TEST(CacheOptionsTest, NamesAMalformedSetting) {
  for (const char* name : {"SHAPEJIT_CACHE_MAX_SIZE", "SHAPEJIT_CACHE_MAX_ENTRIES", "SHAPEJIT_CACHE_FORBID_COMPILE"}) {
    WithEnvironment({{name, "-1"}},
                    [&] { EXPECT_THAT([] { CurrentCacheOptions(); }, ThrowsMessage<Error>(HasSubstr(name))); });
  }
}

TEST(CacheOptionsTest, ParsesSizes) {
  EXPECT_EQ(ParseByteSize("0"), 0);
  EXPECT_EQ(ParseByteSize("4096B"), 4096);
  EXPECT_EQ(ParseByteSize("500 MB"), 500 << 20);
  EXPECT_EQ(ParseByteSize("1.5GiB"), 3 << 29);
  for (const char* text : {"", "M", "-1", "1X", "1KX", "nan", "inf", "99999999999T"}) {
    EXPECT_THAT([&] { ParseByteSize(text); }, ThrowsMessage<Error>(HasSubstr("is not a size"))) << text;
  }
}

}  // namespace
}  // namespace shapejit::cache

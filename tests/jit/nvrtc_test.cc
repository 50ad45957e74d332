#include "jit/cuda/nvrtc.h"

#include <gmock/gmock.h>

#include <array>

#include "shapejit/error.h"

namespace shapejit::jit {
namespace {

TEST(NvrtcArchTest, AcceptsSuffixesWhereTheyExist) {
  for (const char* arch : {"sm_75", "sm_90a", "sm_100f", "sm_120a"}) EXPECT_NO_THROW(CheckArchName(arch));
  for (const char* arch : {"", "sm_", "sm_a", "sm_80a", "sm_90f", "sm_90aa", "sm_100af", "sm_090", "compute_90"}) {
    EXPECT_THAT([&] { CheckArchName(arch); }, ::testing::ThrowsMessage<Error>(::testing::HasSubstr("expected sm_")))
        << arch;
  }
}

TEST(NvrtcArchTest, FallsBackToAnEarlierMinorVersion) {
  constexpr std::array kSupported = {75, 80, 86, 90, 100, 103};
  EXPECT_EQ(SelectCompatibleArch("sm_86", kSupported), "sm_86");
  EXPECT_EQ(SelectCompatibleArch("sm_90a", kSupported), "sm_90a");
  EXPECT_EQ(SelectCompatibleArch("sm_107", kSupported), "sm_103");
  EXPECT_EQ(SelectCompatibleArch("sm_101f", kSupported), "sm_100f");
  EXPECT_EQ(SelectCompatibleArch("sm_107a", kSupported), std::nullopt);
  EXPECT_EQ(SelectCompatibleArch("sm_110", kSupported), std::nullopt);
  EXPECT_EQ(SelectCompatibleArch("sm_70", kSupported), std::nullopt);
}

}  // namespace
}  // namespace shapejit::jit

#include "runtime/tuning/device_model.h"

#include <cpuid.h>
#include <fmt/core.h>

#include <array>

#include "runtime/cuda/driver.h"

namespace shapejit {
namespace {

// Cloud machines of several generations share one brand string, so the family and model are appended.
std::string ReadCpuModel() {
  std::array<unsigned, 13> words{};
  for (unsigned i = 0; i < 3; ++i)
    __cpuid(0x80000002 + i, words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]);
  std::string brand(reinterpret_cast<const char*>(words.data()));
  brand.erase(brand.find_last_not_of(' ') + 1).erase(0, brand.find_first_not_of(' '));
  __cpuid(1, words[0], words[1], words[2], words[3]);
  // Leaf 1 splits each number into a base field and an extended field.
  const unsigned signature = words[0];
  const unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  const unsigned model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
  return fmt::format("{} (family {}, model {})", brand, family, model);
}

}  // namespace

std::string GetDeviceModel(const CompileOptions& options) {
  if (options.target == Target::kCuda) return cuda::GetDeviceName(options.device);
  static const std::string kCpu = ReadCpuModel();
  return kCpu;
}

}  // namespace shapejit

#include "codegen/plan/knobs.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "support/error.h"

namespace shapejit::codegen {
namespace {

template <auto kMember>
constexpr auto kOptionField = GetField<PlanOptions, kMember>;
template <auto kMember>
constexpr auto kMachineField = GetField<PlanOptions, &PlanOptions::machine, kMember>;

}  // namespace

std::span<const Knob<PlanOptions>> GetPlanKnobs() {
  constexpr std::int64_t kMaxBytes = std::int64_t{1} << 32;
  static constexpr auto kKnobs = std::to_array<Knob<PlanOptions>>({
      {"pass_taps", kOptionField<&PlanOptions::pass_taps>, 3, 1024},
      {"strided_pass_taps", kOptionField<&PlanOptions::strided_pass_taps>, 3, 1024},
      {"scan_taps", kOptionField<&PlanOptions::scan_taps>, 1, 4096},
      {"minor_scan_taps", kOptionField<&PlanOptions::minor_scan_taps>, 1, 4096},
      {"scan_block_bytes", kOptionField<&PlanOptions::scan_block_bytes>, 1, kMaxBytes},
      {"wanted_tiles", kMachineField<&Machine::target_tile_count>, 1, 1 << 20},
      {"chunk_bytes", kOptionField<&PlanOptions::chunk_bytes>, 1, kMaxBytes},
      {"wanted_scan_tiles", kMachineField<&Machine::target_scan_tile_count>, 1, 1 << 20},
      {"tile_bytes", kOptionField<&PlanOptions::tile_bytes>, 1, kMaxBytes},
      {"fused_tile_bytes", kOptionField<&PlanOptions::fused_tile_bytes>, 1, kMaxBytes},
      {"halo_scratch_bytes", kOptionField<&PlanOptions::halo_scratch_bytes>, 1, kMaxBytes},
      {"max_tile_bytes", kMachineField<&Machine::max_tile_bytes>, 1, kMaxBytes},
      {"max_scratch_bytes", kMachineField<&Machine::max_scratch_bytes>, 1, 64 << 20},
      {"fewest_tiles", kMachineField<&Machine::min_tile_count>, 1, 1 << 20},
      {"serial_bytes", kMachineField<&Machine::serial_bytes>, 1, kMaxBytes},
      {"colliding_bytes", kMachineField<&Machine::cache_conflict_stride>, 0, kMaxBytes},
      {"run_bytes", kMachineField<&Machine::min_contiguous_bytes>, 1, 1 << 20},
  });
  return kKnobs;
}

KnobSettings::KnobSettings(std::string_view text) {
  while (!text.empty()) {
    const std::string_view setting = text.substr(0, text.find_first_of(" ,"));
    text.remove_prefix(std::min(text.size(), setting.size() + 1));
    if (setting.empty()) continue;
    const std::string_view name = setting.substr(0, setting.find('='));
    const std::string_view digits = setting.substr(std::min(setting.size(), name.size() + 1));
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), settings_[std::string(name)]);
    if (error != std::errc() || end != digits.end())
      ThrowError("schedule: expected NAME=NUMBER, but got '{}'", setting);
  }
}

void KnobSettings::ApplySetting(std::string_view name, std::int64_t min, std::int64_t max, std::int64_t& field) {
  if (settings_.empty()) return;
  known_names_.append(known_names_.empty() ? "" : ", ").append(name);
  const auto setting = settings_.find(name);
  if (setting == settings_.end()) return;
  if (setting->second < min || setting->second > max) {
    ThrowError("schedule: {} is {}, but must be from {} to {}", name, setting->second, min, max);
  }
  field = setting->second;
  settings_.erase(setting);
}

void KnobSettings::CheckAllUsed() const {
  if (!settings_.empty())
    ThrowError("schedule: this target has no '{}'; it has {}", settings_.begin()->first, known_names_);
}

}  // namespace shapejit::codegen

#include "tune/candidates.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "runtime/cpu/threads.h"
#include "support/error.h"

namespace shapejit::tune {
namespace {

using Values = std::vector<std::int64_t>;

// A knob whose range is at most this wide is tried at every value.
constexpr std::int64_t kSmallRange = 8;
// These bound the size of the space, and the number of compiles that deriving it takes.
constexpr std::size_t kMaxValuesPerKnob = 9;
constexpr std::size_t kMaxContexts = 3;

std::uint64_t HashBytes(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

// Returns the values to try above the default if `upward`, or else below it, the most promising first. A wide range is
// sampled geometrically: 64 gives 128, 256, 512 and 2048.
Values EnumerateKnobValues(const KnobRange& knob, bool upward) {
  const std::int64_t start = knob.default_value;
  const std::int64_t end = upward ? knob.max : knob.min;
  Values values;
  if (start == end) return values;
  if (knob.max - knob.min <= kSmallRange) {
    for (std::int64_t value = start; value != end;) values.push_back(value += upward ? 1 : -1);
  } else if (start == 0) {
    // 0 selects a heuristic, so there is no value to scale. Large powers of two go first, as the smallest seldom help.
    for (int shift = 62; shift >= 0; --shift) {
      if (std::int64_t{1} << shift <= end) values.push_back(std::int64_t{1} << shift);
    }
  } else {
    for (const int shift : {1, 2, 3, 5}) {
      const bool passes_end = upward ? start > (end >> shift) : (start >> shift) < end;
      if (passes_end) {
        values.push_back(end);
      } else {
        values.push_back(upward ? start << shift : start >> shift);
      }
      if (values.back() == end) break;
    }
  }
  return values;
}

Settings SetKnob(Settings settings, const KnobRange& knob, std::int64_t value) {
  settings[std::string(knob.name)] = value;
  if (value == knob.default_value) settings.erase(std::string(knob.name));
  return settings;
}

void CheckRequestedValues(const std::string& name, const Values& values, const std::vector<KnobRange>& knobs) {
  const auto knob = std::ranges::find(knobs, name, &KnobRange::name);
  if (knob == knobs.end()) {
    const auto names = knobs | std::views::transform(&KnobRange::name) | std::ranges::to<std::vector>();
    ThrowError("this target has no knob '{}'; it has {}", name, fmt::join(names, ", "));
  }
  for (const std::int64_t value : values) {
    if (value < knob->min || value > knob->max)
      ThrowError("the knob {} is {}, but must be from {} to {}", name, value, knob->min, knob->max);
  }
}

}  // namespace

Candidates::Candidates(Module module, CompileOptions options)
    : module_(std::move(module)), options_(std::move(options)) {}

const Candidates::ProbeResult& Candidates::ProbeSchedule(const Settings& settings) {
  const auto [entry, is_new] = probes_.try_emplace(settings);
  if (!is_new) return entry->second;
  try {
    const CompileOptions options = WithSettings(options_, settings);
    const CompilationPlan compilation = MakeCompilationPlan(module_.ir(), options);
    const std::int64_t threads = options.target == Target::kCuda ? 0 : Threads(options.threads).count();
    ProbeResult probed;
    for (const codegen::Launch& launch : compilation.plan.launches) {
      const codegen::Kernel& kernel = launch.kernel;
      const std::uint64_t key = HashBytes(ToString(kernel), HashBytes(compilation.target_schedule, 0));
      if (!code_hashes_.contains(key)) code_hashes_.emplace(key, HashBytes(compilation.generate(kernel), 0));
      const std::int64_t tile_count = kernel.GetTileCount();
      probed.code =
          HashBytes(fmt::format("{} {} {}", code_hashes_[key], tile_count, std::min(threads, tile_count)), probed.code);
      for (const codegen::Stage& stage : kernel.stages)
        probed.stages += fmt::format("{}", static_cast<int>(stage.kind));
      probed.stages += ' ';
    }
    probed.code |= 1;  // 0 means that generation failed.
    entry->second = std::move(probed);
  } catch (const Error&) {
    entry->second = {};  // The evaluation gets the same error, and reports it.
  }
  return entry->second;
}

// A knob may matter only once another has chosen an algorithm. So each is tried under the default, and under a few
// settings that give the plan other stages.
std::vector<Settings> Candidates::FindContexts(const std::vector<KnobRange>& knobs) {
  std::vector<Settings> contexts = {{}};
  std::set<std::string> seen = {"", ProbeSchedule({}).stages};
  for (const KnobRange& knob : knobs) {
    for (const bool upward : {false, true}) {
      const Values knob_values = EnumerateKnobValues(knob, upward);
      if (knob_values.empty() || contexts.size() == kMaxContexts) continue;
      const Settings settings = SetKnob({}, knob, knob_values.back());
      if (seen.insert(ProbeSchedule(settings).stages).second) contexts.push_back(settings);
    }
  }
  return contexts;
}

Values Candidates::FindDistinctValues(const KnobRange& knob, const std::vector<Settings>& contexts) {
  Values values;
  const auto add_if_distinct = [&](std::int64_t value) {
    const auto generates_same_code = [&](std::int64_t kept) {
      return std::ranges::all_of(contexts, [&](const Settings& context) {
        return ComputeCodeHash(SetKnob(context, knob, value)) == ComputeCodeHash(SetKnob(context, knob, kept));
      });
    };
    if (values.size() < kMaxValuesPerKnob && std::ranges::none_of(values, generates_same_code)) values.push_back(value);
  };
  add_if_distinct(knob.default_value);
  for (const bool upward : {false, true}) {
    const std::size_t before = values.size();
    for (const std::int64_t value : EnumerateKnobValues(knob, upward)) add_if_distinct(value);
    // A threshold may be beyond the last enumerated value.
    if (values.size() == before) add_if_distinct(upward ? knob.max : knob.min);
  }
  return values;
}

Space Candidates::DeriveSpace(const std::map<std::string, Values>& requested) {
  std::vector<KnobRange> knobs = GetKnobRanges(options_);
  for (const auto& [name, values] : requested) CheckRequestedValues(name, values, knobs);
  if (!requested.empty())
    std::erase_if(knobs, [&](const KnobRange& k) { return !requested.contains(std::string(k.name)); });
  const std::vector<Settings> contexts = FindContexts(knobs);
  Space space;
  for (const KnobRange& knob : knobs) {
    Values values = requested.empty() ? Values() : requested.at(std::string(knob.name));
    if (values.empty()) values = FindDistinctValues(knob, contexts);
    std::set<std::int64_t> sorted(values.begin(), values.end());
    const auto baseline = sorted.insert(knob.default_value).first;
    if (sorted.size() == 1) continue;
    space.knobs.push_back({std::string(knob.name), Values(sorted.begin(), sorted.end()),
                           static_cast<int>(std::distance(sorted.begin(), baseline))});
  }
  return space;
}

}  // namespace shapejit::tune

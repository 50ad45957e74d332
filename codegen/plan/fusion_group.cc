#include "codegen/plan/fusion_group.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace shapejit::codegen {
namespace {

// Returns the term of `index` for the output axis with the largest stride, if that stride is positive.
std::optional<Affine::Term> FindMajorTerm(const Stage& stage, const Affine& index) {
  std::optional<Affine::Term> major;
  for (const Affine::Term& term : index.terms) {
    if (term.axis >= stage.GetFirstReductionAxis()) continue;
    if (!major || std::abs(term.scale) > std::abs(major->scale)) major = term;
  }
  return major && major->scale > 0 ? major : std::nullopt;
}

// Records which dimension of each array `stage`, the last member, indexes along `tiling_axis`. Returns false if one of
// its stores disagrees with an earlier member about that.
bool RecordArrayDimensions(TilingAxis& tiling_axis, const Stage& stage) {
  const auto [axis, step] = tiling_axis.stages.back();
  const auto record_dimension = [&](const Access& access) {
    for (const auto& [dim, index] : std::views::enumerate(access.index)) {
      const std::optional<Affine::Term> major = FindMajorTerm(stage, index);
      if (!major || major->axis != axis) continue;
      const TilingAxis::AxisMapping mapping{static_cast<int>(dim), step * major->scale};
      return tiling_axis.arrays.try_emplace(access.buffer, mapping).first->second == mapping;
    }
    return false;
  };
  for (const Access& load : stage.graph.accesses()) record_dimension(load);
  return std::ranges::all_of(stage.stores, [&](const Store& store) {
    return record_dimension(store.access) || !tiling_axis.arrays.contains(store.access.buffer);
  });
}

}  // namespace

FusionGroup::FusionGroup(const Pipeline& pipeline, int step) : pipeline_(&pipeline), steps_{step} {
  for (int axis = 0; axis < stage(0).GetFirstReductionAxis(); ++axis) {
    tiling_axes_.push_back({{{axis, 1}}, {}});
    RecordArrayDimensions(tiling_axes_.back(), stage(0));
  }
  for (const Store& store : stage(0).stores) written_arrays_.push_back(store.access.buffer);
}

bool FusionGroup::Writes(int array) const { return std::ranges::contains(written_arrays_, array); }

bool FusionGroup::IsPrivate(int array) const {
  return Writes(array) && (is_closed_ ? pipeline_->IsUsedOnlyBy(array, steps_) : !pipeline_->arrays[array].location);
}

// Every access of an array that the group writes must follow `tiling_axis` with the same axis at the same rate, or a
// tile would read what another tile computes. A stage with no such access may follow an input that it shares instead.
std::optional<FusionGroup::AxisMatch> FusionGroup::FindMatchingAxis(const TilingAxis& tiling_axis,
                                                                    const Stage& stage) const {
  const auto match_access = [&](const Access& access) -> std::optional<AxisMatch> {
    const auto mapping = tiling_axis.arrays.find(access.buffer);
    if (mapping == tiling_axis.arrays.end() || access.index.empty()) return std::nullopt;
    return FindMajorTerm(stage, access.index[mapping->second.index]).transform([&](Affine::Term term) {
      return AxisMatch{term, mapping->second.step};
    });
  };
  const auto agree = [](const AxisMatch& a, const AxisMatch& b) {
    return a.term.axis == b.term.axis && a.term.scale * b.array_step == b.term.scale * a.array_step;
  };

  std::optional<AxisMatch> dependence_match;
  std::optional<AxisMatch> input_match;
  bool is_consistent = true;
  ForEachAccess(stage, [&](const Access& access) {
    const std::optional<AxisMatch> match = match_access(access);
    if (!Writes(access.buffer)) {
      if (!input_match) input_match = match;
      return;
    }
    if (!dependence_match) dependence_match = match;
    is_consistent = is_consistent && match && agree(*match, *dependence_match);
  });
  if (!is_consistent) return std::nullopt;
  return dependence_match ? dependence_match : input_match;
}

bool FusionGroup::ExtendTilingAxis(TilingAxis& tiling_axis, const Stage& stage) const {
  const std::optional<AxisMatch> match = FindMatchingAxis(tiling_axis, stage);
  if (!match) return false;
  const auto [term, array_step] = *match;

  // The unit grows until it is an integer number of steps along the new stage's axis too.
  const std::int64_t growth = term.scale / std::gcd(term.scale, array_step);
  for (TilingAxis::AxisMapping& mapping : tiling_axis.stages) mapping.step *= growth;
  for (TilingAxis::AxisMapping& mapping : std::views::values(tiling_axis.arrays)) mapping.step *= growth;
  tiling_axis.stages.push_back({term.axis, array_step * growth / term.scale});

  const TilingAxis::AxisMapping& first = tiling_axis.stages.front();
  return first.step <= this->stage(0).extents[first.index] && RecordArrayDimensions(tiling_axis, stage);
}

void FusionGroup::Add(int step) {
  const Stage& next = pipeline_->steps[step].stage;
  const auto get_last_axis = [](const TilingAxis& tiling_axis) { return tiling_axis.stages.back().index; };
  std::vector<TilingAxis> kept;
  for (TilingAxis& tiling_axis : tiling_axes_) {
    if (ExtendTilingAxis(tiling_axis, next) &&
        !std::ranges::contains(kept, get_last_axis(tiling_axis), get_last_axis)) {
      kept.push_back(std::move(tiling_axis));
    }
  }
  tiling_axes_ = std::move(kept);
  steps_.push_back(step);
  for (const Store& store : next.stores) written_arrays_.push_back(store.access.buffer);
}

}  // namespace shapejit::codegen

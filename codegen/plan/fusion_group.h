#pragma once

#include <map>
#include <optional>
#include <vector>

#include "codegen/plan/pipeline.h"

namespace shapejit::codegen {

// A direction along which all the stages of a group advance together, so that tiles can split it: the rows of a
// softmax, or the channels of a batch norm. It maps to one output axis of each stage, and to one dimension of each
// array that they access along it.
//
// Its unit is the least amount by which all of them can advance. For a map that feeds a pooling of stride 2, one unit
// is a step of 2 along the map's axis and of 1 along the pooling's.
struct TilingAxis {
  struct AxisMapping {
    int index = 0;          // Of the stage's axis, or of the array's dimension.
    std::int64_t step = 1;  // How far that advances in one unit.
    bool operator==(const AxisMapping&) const = default;
  };
  std::vector<AxisMapping> stages;    // By member of the group.
  std::map<int, AxisMapping> arrays;  // By array of the pipeline.
};

// Steps that share a kernel, and the tiling axes that all of them have in common.
class FusionGroup {
 public:
  // Every output axis of a single step is a tiling axis.
  FusionGroup(const Pipeline& pipeline, int step);

  // Appends a later step, and removes the tiling axes that it cannot follow.
  void Add(int step);
  // Declares that no more steps will join. Until then, any intermediate may yet turn out to be private.
  void Close() { is_closed_ = true; }

  const Pipeline& pipeline() const { return *pipeline_; }
  const std::vector<int>& steps() const { return steps_; }
  const std::vector<TilingAxis>& tiling_axes() const { return tiling_axes_; }
  const Stage& stage(std::size_t member) const { return pipeline_->steps[steps_[member]].stage; }
  bool Writes(int array) const;
  // Whether no other group uses the array, so that a tile's part of it can live in scratch.
  bool IsPrivate(int array) const;

 private:
  // A stage's axis that advances `term.scale` elements along an array, where one unit is `array_step` elements.
  struct AxisMatch {
    Affine::Term term;
    std::int64_t array_step = 1;
  };

  std::optional<AxisMatch> FindMatchingAxis(const TilingAxis& tiling_axis, const Stage& stage) const;
  bool ExtendTilingAxis(TilingAxis& tiling_axis, const Stage& stage) const;

  const Pipeline* pipeline_;
  std::vector<int> steps_;
  std::vector<int> written_arrays_;
  std::vector<TilingAxis> tiling_axes_;
  bool is_closed_ = false;
};

}  // namespace shapejit::codegen

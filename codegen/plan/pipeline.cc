#include "codegen/plan/pipeline.h"

#include <ranges>

#include "codegen/kernel/verifier.h"
#include "support/error.h"

namespace shapejit::codegen {

Buffer Array::ToBuffer(bool written) const {
  Buffer buffer{
      .type = type, .offsets = Dot(MakeIdentityIndex(dims.size()), strides).ComputeBounds(dims), .written = written};
  std::int64_t span = 1;  // Of the dimensions so far, in elements.
  for (const std::int64_t dim : GetMinorToMajor()) {
    if (dims[dim] > 1 && std::abs(strides[dim]) > span) buffer.dense = false;
    span += std::abs(strides[dim]) * (dims[dim] - 1);
  }
  return buffer;
}

int Pipeline::AddArray(Array array) {
  arrays.push_back(std::move(array));
  return static_cast<int>(arrays.size()) - 1;
}

int Pipeline::AddArray(Type type, const Dims& dims, const Dims& minor_to_major) {
  return AddArray({type, dims, Shape(type, dims, minor_to_major).Strides(), std::nullopt});
}

bool Pipeline::IsUsedOnlyBy(int array, std::span<const int> user_steps) const {
  return !arrays[array].location &&
         std::ranges::all_of(arrays[array].users, [&](int step) { return std::ranges::contains(user_steps, step); });
}

void VerifyPipeline(const Pipeline& pipeline, std::string_view pass) {
  std::vector<Buffer> buffers;
  std::vector<bool> is_defined;
  for (const Array& array : pipeline.arrays) {
    is_defined.push_back(array.location && array.location->space != Location::Space::kResult);
    buffers.push_back(array.ToBuffer(/*written=*/!is_defined.back()));
  }
  for (const auto& [index, step] : std::views::enumerate(pipeline.steps)) {
    VerifyStage(step.stage, buffers, pass);
    for (const Store& store : step.stage.stores) is_defined[store.access.buffer] = true;
    ForEachAccess(step.stage, [&](const Access& access) {
      const bool has_valid_index =
          access.index.empty() || Dot(access.index, pipeline.arrays[access.buffer].strides) == access.offset;
      if (is_defined[access.buffer] && has_valid_index) return;
      ThrowError(ErrorCode::kInternal, "invalid pipeline after {}: step {} accesses array {} {}", pass, index,
                 access.buffer, has_valid_index ? "before it is stored" : "with an index that differs from its offset");
    });
  }
}

}  // namespace shapejit::codegen

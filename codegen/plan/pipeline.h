#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "codegen/kernel/kernel.h"
#include "codegen/plan/plan.h"
#include "ir/dims.h"

namespace shapejit::codegen {

// A materialized tensor.
struct Array {
  Type type = Type::kF32;
  Dims dims;
  Dims strides;
  std::optional<Location> location;  // None for an intermediate.
  std::vector<int> users;            // The steps that load or store it, in order. Filled in before grouping.

  std::int64_t ByteSize() const { return Product(dims) * SizeOf(type); }
  Dims GetMinorToMajor() const { return ir::SortDimsByStride(strides); }
  // Describes the whole array as a kernel's argument.
  Buffer ToBuffer(bool written) const;
};

struct Step {
  Stage stage;  // With no tile axes yet. Access::buffer indexes the pipeline's arrays.
  const ir::Instruction* source = nullptr;
  bool starts_kernel = false;  // Whether it must not join the kernel of an earlier step.
};

// The planner's working state: a program as stages over whole arrays, in topological order.
struct Pipeline {
  std::vector<Array> arrays;
  std::vector<Step> steps;
  std::vector<Literal> constants;

  // These return the new array's index. The second adds a dense intermediate.
  int AddArray(Array array);
  int AddArray(Type type, const Dims& dims, const Dims& minor_to_major);

  // Whether `array` is an intermediate that no step but these loads or stores.
  bool IsUsedOnlyBy(int array, std::span<const int> user_steps) const;

  Access MakeAccess(int array, const Index& index) const {
    return {array, Dot(index, arrays[array].strides), {}, index};
  }
};

// Verifies every stage, and that no step loads an array before it is stored. See kernel/verifier.h.
void VerifyPipeline(const Pipeline& pipeline, std::string_view pass);

}  // namespace shapejit::codegen

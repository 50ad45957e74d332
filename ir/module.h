#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/opcode.h"
#include "shapejit/literal.h"
#include "shapejit/shape.h"

namespace shapejit::ir {

enum class Direction : std::uint8_t { kEq, kNe, kLt, kLe, kGt, kGe };

// How compare orders floats. The values are inputs of a tuning record's id.
enum class ComparisonOrder : std::uint8_t {
  kPartial,  // IEEE 754: NaN is unordered, and the zeros are equal.
  kTotal,    // -NaN < -inf < -0 < +0 < +inf < +NaN.
  kWeak,     // The zeros are equal. All NaNs are equal, and greater than +inf.
};

struct WindowDim {
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t pad_low = 0;
  std::int64_t pad_high = 0;
  std::int64_t base_dilation = 1;    // lhs_dilate
  std::int64_t window_dilation = 1;  // rhs_dilate
  bool operator==(const WindowDim&) const = default;
};

struct PadDim {
  std::int64_t low = 0;
  std::int64_t high = 0;
  std::int64_t interior = 0;
};

struct SliceDim {
  std::int64_t start = 0;
  std::int64_t limit = 0;
  std::int64_t stride = 1;
};

struct GatherDims {
  Dims offset_dims;
  Dims collapsed_slice_dims;
  Dims start_index_map;
  Dims operand_batching_dims;
  Dims start_indices_batching_dims;
  std::int64_t index_vector_dim = 0;
};

// Each opcode uses only the fields of its attributes, which the table in attributes.cc lists.
struct Instruction {
  std::string name;
  Opcode opcode = Opcode::kParameter;
  Shape shape;
  std::vector<int> operands;  // Earlier instructions of the same computation.
  std::vector<int> callees;   // Earlier computations: {to_apply}, {calls} or {select, scatter}.

  std::int64_t index = 0;  // Parameter number, tuple index, iota dimension, feature index or a scan's num_carries.
  Dims dimensions;
  Dims slice_sizes;  // Of dynamic-slice and gather.
  std::vector<WindowDim> window;
  std::vector<PadDim> padding;
  std::vector<SliceDim> slice;
  GatherDims gather;
  Literal literal;     // Row-major, whatever layout `shape` declares.
  double epsilon = 0;  // Representable in f32, unless the operands are f64.
  Direction direction = Direction::kEq;
  ComparisonOrder order = ComparisonOrder::kPartial;  // Always kPartial for integers and pred.
  bool is_reverse = false;                            // Of a scan.
  int exponent_bits = 0;
  int mantissa_bits = 0;
};

struct Computation {
  std::string name;
  std::vector<Instruction> instructions;
  std::vector<int> parameters;  // By parameter number.
  int root = 0;
};

struct Module {
  std::string name;
  std::vector<Computation> computations;
  int entry = 0;
  // With the layouts of the caller's buffers: entry_computation_layout wins over the instructions' own.
  std::vector<Shape> parameter_shapes;
  Shape result_shape;
};

}  // namespace shapejit::ir

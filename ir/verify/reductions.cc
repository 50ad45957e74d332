#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <span>

#include "ir/dims.h"
#include "ir/verify/shape_inference.h"
#include "ir/verify/window.h"
#include "ir/window.h"
#include "support/error.h"

namespace shapejit::ir {
namespace {

// The dimensions of the grid of windows over the first operand.
Dims InferWindowCounts(const OpView& op) {
  op.ExpectRank(0, op->window.size(), "the window");
  Dims dims;
  std::int64_t window_elements = 1;
  for (const auto& [window, extent] : std::views::zip(op->window, op[0].dims())) {
    CheckWindow(window, extent);
    dims.push_back(CountWindows(window, extent));
    window_elements = CheckExtent(WideInt{window_elements} * window.size, "the window");
  }
  return dims;
}

void ExpectFunction(const OpView& op, int callee, std::string_view role, const std::vector<const Shape*>& parameters,
                    const Shape& expected) {
  const Shape& result = op.ExpectParameters(callee, parameters);
  if (!result.EqualIgnoringLayout(expected)) {
    ThrowError("the {} '{}' returns {}, but must return {}", role, op.GetCallee(callee).name, result.ToString(),
               expected.ToString());
  }
}

// One array for a single input, and otherwise a tuple with one for each.
Shape InferReductionResults(const OpView& op, const Dims& dims) {
  if (op.size() == 2) return {op[0].type(), dims};
  std::vector<Shape> results;
  for (int i = 0; i < op.size() / 2; ++i) results.emplace_back(op[i].type(), dims);
  return Shape::Tuple(std::move(results));
}

void CheckReduction(const OpView& op) {
  if (op.size() == 0 || op.size() % 2 != 0) {
    ThrowError("takes its inputs and then an init value for each, but has {}", FormatCount(op.size(), "operand"));
  }
  const int inputs = op.size() / 2;
  std::vector<const Shape*> parameters(op.size());
  for (int i = 0; i < inputs; ++i) {
    op.ExpectSameDims(0, i);
    op.ExpectShape(inputs + i, Shape(op[i].type(), {}), "the init value");
    parameters[i] = parameters[inputs + i] = &op[inputs + i];
  }
  ExpectFunction(op, 0, "reducer", parameters, InferReductionResults(op, {}));
}

Shape InferReduce(const OpView& op) {
  CheckReduction(op);
  const std::uint64_t reduced = CheckDimensions(op->dimensions, op[0], "dimensions");
  Dims dims;
  for (int d = 0; d < op[0].rank(); ++d) {
    if ((reduced >> d & 1) == 0) dims.push_back(op[0].dims()[d]);
  }
  return InferReductionResults(op, dims);
}

// Checks a scan's operands, and returns the shapes of its body's parameters: a slice of each input, then the carries.
std::vector<Shape> InferScanParameters(const OpView& op) {
  if (op->index < 0 || op->index >= op.size()) {
    ThrowError("takes at least one input and then num_carries={} init values, but has {}", op->index,
               FormatCount(op.size(), "operand"));
  }
  if (op->dimensions.size() != 1) ThrowError("scans along one dimension, not {{{}}}", fmt::join(op->dimensions, ","));
  const std::int64_t dimension = op->dimensions[0];
  std::vector<Shape> parameters;
  for (int i = 0; i < op.size(); ++i) {
    Dims dims = op[i].dims();
    if (i < op.size() - op->index) {
      CheckDimensions(op->dimensions, op[i], "dimensions");
      if (dims[dimension] != op[0].dims()[dimension]) {
        ThrowError("the inputs differ in dimension {}, which is scanned: {} and {}", dimension, op.DescribeOperand(0),
                   op.DescribeOperand(i));
      }
      dims.erase(dims.begin() + dimension);
    }
    parameters.emplace_back(op[i].type(), std::move(dims));
  }
  return parameters;
}

// The body returns a slice of each output, then the carries. The result is a tuple if the body's is.
Shape InferScan(const OpView& op) {
  const std::vector<Shape> parameters = InferScanParameters(op);
  std::vector<const Shape*> arguments;
  arguments.reserve(parameters.size());
  for (const Shape& parameter : parameters) arguments.push_back(&parameter);
  const Shape& returned = op.ExpectParameters(0, arguments);
  std::vector<Shape> results = returned.is_tuple() ? returned.elements() : std::vector{returned};
  const std::int64_t output_count = std::ssize(results) - op->index;
  if (output_count < 0 || !std::ranges::equal(std::span(results).last(op->index), std::span(parameters).last(op->index),
                                              &Shape::EqualIgnoringLayout)) {
    ThrowError("the body '{}' returns {}, which does not end with the shapes of the {}", op.GetCallee(0).name,
               returned.ToString(), FormatCount(op->index, "init value"));
  }
  for (const Shape& shape : std::array{std::span(parameters), std::span<const Shape>(results)} | std::views::join) {
    if (!shape.is_tuple() && shape.dims() == parameters[0].dims()) continue;
    ThrowError(ErrorCode::kUnsupported,
               "the parameters and results of the body '{}' must be arrays with equal dimensions, but it has {} and {}",
               op.GetCallee(0).name, parameters[0].ToString(), shape.ToString());
  }
  for (Shape& output : std::span(results).first(output_count)) output = Shape(output.type(), op[0].dims());
  return returned.is_tuple() ? Shape::Tuple(std::move(results)) : results[0];
}

Shape InferSelectAndScatter(const OpView& op) {
  const Shape scalar(op[0].type(), {});
  op.ExpectShape(1, Shape(op[0].type(), InferWindowCounts(op)), "the source, with one element for each window,");
  op.ExpectShape(2, scalar, "the init value");
  ExpectFunction(op, 0, "select computation", {&scalar, &scalar}, Shape(Type::kPred, {}));
  ExpectFunction(op, 1, "scatter computation", {&scalar, &scalar}, scalar);
  for (const WindowDim& window : op->window) {
    if (window.base_dilation != 1 || window.window_dilation != 1) {
      ThrowError(ErrorCode::kUnsupported, "a dilated window is not supported");
    }
  }
  return {op[0].type(), op[0].dims()};
}

Shape InferBatchNorm(const OpView& op) {
  CheckDimensions({op->index}, op[0], "feature_index");
  Shape full_shape(op[0].type(), op[0].dims());
  const Shape features(op[0].type(), {op[0].dims()[op->index]});
  for (int i = 1; i < op.size(); ++i) {
    if (op->opcode == Opcode::kBatchNormGrad && i == 4) {
      op.ExpectShape(i, full_shape, "the gradient");
    } else {
      op.ExpectShape(i, features, "an operand with one value for each feature");
    }
  }
  if (op->opcode == Opcode::kBatchNormInference) return full_shape;
  return Shape::Tuple({full_shape, features, features});
}

}  // namespace

Shape InferReduction(const OpView& op) {
  switch (op->opcode) {
    case Opcode::kReduce:
      return InferReduce(op);
    case Opcode::kReduceWindow:
      CheckReduction(op);
      return InferReductionResults(op, InferWindowCounts(op));
    case Opcode::kScan:
      return InferScan(op);
    case Opcode::kSelectAndScatter:
      return InferSelectAndScatter(op);
    default:
      return InferBatchNorm(op);
  }
}

}  // namespace shapejit::ir

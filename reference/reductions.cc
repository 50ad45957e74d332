#include "reference/reductions.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "reference/scalar_function.h"
#include "support/interrupt.h"

namespace shapejit::reference {
namespace {

// Visits the elements that one window covers. Padding and the holes of a dilated base are not elements.
class WindowWalker {
 public:
  WindowWalker(const Shape& base, std::vector<ir::WindowDim> window)
      : extents_(base.dims()), strides_(base.Strides()), window_(std::move(window)), taps_(window_.size()) {}

  // Calls visit(offset in the base), in row-major order, for the window of the result at `index`.
  template <typename Visit>
  void ForEachElement(const Dims& index, Visit visit) {
    for (std::size_t d = 0; d < index.size(); ++d) {
      if (taps_[d].index != index[d]) taps_[d] = FindTaps(d, index[d]);
    }
    Walk(0, 0, visit);
  }

 private:
  // The offsets that a window covers along one dimension. They are evenly spaced.
  struct Taps {
    std::int64_t index = -1;
    std::int64_t first = 0;
    std::int64_t step = 0;
    std::int64_t count = 0;
  };

  Taps FindTaps(std::size_t d, std::int64_t index) const {
    const ir::WindowDim& window = window_[d];
    Taps taps{.index = index};
    for (std::int64_t k = 0; k < window.size; ++k) {
      PollInterrupt(k);
      const std::int64_t position = index * window.stride + k * window.window_dilation - window.pad_low;
      if (position < 0 || position % window.base_dilation != 0) continue;
      const std::int64_t element = position / window.base_dilation;
      if (element >= extents_[d]) break;
      if (taps.count == 0) taps.first = element * strides_[d];
      if (taps.count == 1) taps.step = element * strides_[d] - taps.first;
      ++taps.count;
    }
    return taps;
  }

  template <typename Visit>
  void Walk(std::size_t d, std::int64_t offset, Visit& visit) const {
    if (d == taps_.size()) {
      PollInterrupt(visit_count_++);
      visit(offset);
      return;
    }
    for (std::int64_t k = 0; k < taps_[d].count; ++k) Walk(d + 1, offset + taps_[d].first + k * taps_[d].step, visit);
  }

  Dims extents_;
  Dims strides_;
  std::vector<ir::WindowDim> window_;
  std::vector<Taps> taps_;
  mutable std::int64_t visit_count_ = 0;
};

// `operands` are the inputs and then their init values. There is one window for each index below `window_counts`.
Arrays ReduceWindows(const ir::Module& module, const ir::Instruction& op, const Arrays& operands,
                     std::vector<ir::WindowDim> window, const Dims& window_counts, Noise& noise) {
  Arrays results;
  for (const Shape& leaf : op.shape.Leaves()) results.push_back(MakeRowMajorZeros(leaf));
  const std::size_t n = results.size();
  ScalarFunction reducer(module, op.callees[0]);
  const bool noisy = noise.enabled() && reducer.is_approximate();
  WindowWalker walker(operands[0].shape(), std::move(window));
  std::vector<Scalar> accumulators(n);
  // A float product keeps its binary exponent apart, so that no partial product leaves the range of Real.
  std::map<std::size_t, std::int64_t> exponents;
  for (std::size_t i = 0; i < n; ++i) {
    if (reducer.IsFloatProduct(i)) exponents[i] = 0;
  }

  ForEachIndex(window_counts, [&](const Dims& index, std::int64_t result_offset) {
    for (std::size_t i = 0; i < n; ++i) accumulators[i] = Read(operands[n + i], 0);
    walker.ForEachElement(index, [&](std::int64_t offset) {
      for (std::size_t i = 0; i < n; ++i) {
        reducer.argument(i) = accumulators[i];
        Scalar& element = reducer.argument(n + i) = Read(operands[i], offset);
        if (noisy) element.real = noise.PerturbTerm(element.real, operands[i].shape().type());
      }
      reducer.Call();
      for (std::size_t i = 0; i < n; ++i) accumulators[i] = reducer.result(i);
      for (auto& [i, exponent] : exponents) {
        int shift = 0;
        accumulators[i].real = std::frexp(accumulators[i].real, &shift);
        exponent += shift;
      }
    });
    for (auto& [i, exponent] : exponents) {
      accumulators[i].real = std::scalbln(accumulators[i].real, std::exchange(exponent, 0));
    }
    for (std::size_t i = 0; i < n; ++i) {
      if (noisy) accumulators[i].real = noise.PerturbResult(accumulators[i].real, results[i].shape().type());
      Write(results[i], result_offset, accumulators[i]);
    }
  });
  return results;
}

// Keeps a running product within the range of Real, by moving the rest of its binary exponent to `excess`. A product
// with an excess is far outside the range of f64 with or without it.
void LimitExponent(Real& product, std::int64_t& excess) {
  constexpr std::int64_t kMaxExponent = 8000;
  int exponent = 0;
  const Real mantissa = std::frexp(product, &exponent);
  const std::int64_t kept = std::clamp(exponent + excess, -kMaxExponent, kMaxExponent);
  excess += exponent - kept;
  product = std::scalbln(mantissa, kept);
}

}  // namespace

Arrays Reduce(const ir::Module& module, const ir::Instruction& op, const Arrays& operands, Noise& noise) {
  // One window spans the whole of each reduced dimension.
  Dims window_counts = operands[0].shape().dims();
  std::vector<ir::WindowDim> window(window_counts.size());
  for (const std::int64_t d : op.dimensions) {
    window[d].size = window_counts[d];
    window_counts[d] = 1;
  }
  return ReduceWindows(module, op, operands, window, window_counts, noise);
}

Arrays ReduceWindow(const ir::Module& module, const ir::Instruction& op, const Arrays& operands, Noise& noise) {
  return ReduceWindows(module, op, operands, op.window, op.shape.Leaves()[0].dims(), noise);
}

Arrays Scan(const ir::Module& module, const ir::Instruction& op, const Arrays& operands, Noise& noise) {
  Arrays results;
  for (const Shape& leaf : op.shape.Leaves()) results.push_back(MakeRowMajorZeros(leaf));
  const std::size_t carry_count = op.index;
  const std::size_t input_count = operands.size() - carry_count;
  const std::size_t output_count = results.size() - carry_count;
  ScalarFunction body(module, op.callees[0]);
  const bool noisy = noise.enabled() && body.is_approximate();
  const auto write = [&](std::size_t i, std::int64_t offset, Scalar value) {
    if (noisy) value.real = noise.PerturbResult(value.real, results[i].shape().type());
    Write(results[i], offset, value);
  };
  const Dims strides = operands[0].shape().Strides();
  const std::int64_t dimension = op.dimensions[0];
  Dims slice_dims = operands[0].shape().dims();
  const std::int64_t length = std::exchange(slice_dims[dimension], 1);

  ForEachIndex(slice_dims, [&](const Dims& index, std::int64_t slice_offset) {
    std::vector<Scalar> carries(carry_count);
    Dims excess_exponents(carry_count);
    for (std::size_t i = 0; i < carry_count; ++i) carries[i] = Read(operands[input_count + i], slice_offset);
    for (std::int64_t step = 0; step < length; ++step) {
      PollInterrupt(step);
      const std::int64_t offset =
          Offset(index, strides) + ((op.is_reverse ? length - 1 - step : step) * strides[dimension]);
      for (std::size_t i = 0; i < input_count; ++i) {
        Scalar& element = body.argument(i) = Read(operands[i], offset);
        if (noisy) element.real = noise.PerturbTerm(element.real, operands[i].shape().type());
      }
      for (std::size_t i = 0; i < carry_count; ++i) body.argument(input_count + i) = carries[i];
      body.Call();
      for (std::size_t i = 0; i < output_count; ++i) write(i, offset, body.result(i));
      for (std::size_t i = 0; i < carry_count; ++i) {
        carries[i] = body.result(output_count + i);
        if (body.IsMultipleOfArgument(output_count + i, input_count + i))
          LimitExponent(carries[i].real, excess_exponents[i]);
      }
    }
    for (std::size_t i = 0; i < carry_count; ++i) write(output_count + i, slice_offset, carries[i]);
  });
  return results;
}

Literal SelectAndScatter(const ir::Module& module, const ir::Instruction& op, const Arrays& operands, Noise& noise) {
  const Literal& x = operands[0];
  const Literal& source = operands[1];
  const Type type = op.shape.type();
  ScalarFunction select(module, op.callees[0]);
  ScalarFunction scatter(module, op.callees[1]);
  WindowWalker walker(x.shape(), op.window);
  std::vector<Scalar> sums(op.shape.ElementCount(), Read(operands[2], 0));

  ForEachIndex(source.shape().dims(), [&](const Dims& index, std::int64_t source_offset) {
    std::int64_t selected = -1;
    walker.ForEachElement(index, [&](std::int64_t offset) {
      if (selected >= 0) {
        select.argument(0) = Read(x, selected);
        select.argument(1) = Read(x, offset);
        select.Call();
        if (select.result(0).bits != 0) return;
      }
      selected = offset;
    });
    if (selected < 0) return;
    scatter.argument(0) = sums[selected];
    Scalar& term = scatter.argument(1) = Read(source, source_offset);
    if (scatter.is_approximate()) term.real = noise.PerturbTerm(term.real, type);
    scatter.Call();
    sums[selected] = scatter.result(0);
  });

  Literal result = MakeRowMajorZeros(op.shape);
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
    Write(result, i, {.real = noise.PerturbResult(sums[i].real, type), .bits = sums[i].bits});
  }
  return result;
}

}  // namespace shapejit::reference

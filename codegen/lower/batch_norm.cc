#include <algorithm>
#include <cmath>
#include <utility>

#include "codegen/kernel/expression.h"
#include "codegen/lower/data_movement.h"
#include "codegen/lower/reducer.h"
#include "codegen/lower/reductions.h"

namespace shapejit::codegen {
namespace {

// The statistics come from one read, as sums of x - p and (x - p)^2. Their difference cancels by a factor of
// 1 + (p - mean)^2 / variance. When the pivot p is the mean of a fraction 1/n of the elements, that is at most n
// whatever the data, and it is usually close to 1.
constexpr std::int64_t kElementsPerSample = 64;
// So (x - p)^2 sums to at most this times count * variance, with a margin for the pivot's rounding. The differences are
// scaled to cancel that factor, and the sum then overflows only if the variance does.
constexpr double kSumOfSquaresBound = 100;

class BatchNorm {
 public:
  BatchNorm(Tensors& tensors, Value x, std::int64_t feature, double epsilon)
      : tensors_(tensors), type_(tensors.GetType(x)), dims_(tensors.GetDims(x)), feature_(feature), epsilon_(epsilon) {
    for (std::int64_t dim = 0; dim < std::ssize(dims_); ++dim) {
      if (dim == feature) continue;
      reduced_dims_.push_back(dim);
      elements_per_feature_ *= static_cast<double>(dims_[dim]);
    }
  }

  Values LowerTraining(Value x, Value scale, Value offset) {
    const Value pivot = ComputePivot(x);
    // A power of two, so scaling is exact.
    const double scale_factor =
        std::exp2(-std::ceil(std::log2(kSumOfSquaresBound * std::max(elements_per_feature_, 1.0)) / 2));
    const Value centred =
        Map([scale_factor](Expr a, Expr p) { return (a - p) * scale_factor; }, x, BroadcastFeatures(pivot));
    const Values sums = SumPerFeature({centred, Map([](Expr d) { return d * d; }, centred)});
    const Value mean_offset =
        Map([n = elements_per_feature_, scale_factor](Expr sum) { return sum / (n * scale_factor); }, sums[0]);
    const Value variance = Map(
        [n = elements_per_feature_, scale_factor](Expr squares, Expr sum) {
          const Expr deviations = Fma(-sum, sum / n, squares);
          return Max(deviations / (n * scale_factor * scale_factor), sum.Number(0));
        },
        sums[1], sums[0]);
    const Value gain = ComputeGain(scale, variance);
    const Value shift = Map([](Expr o, Expr d, Expr g) { return Fma(-d, g, o); }, offset, mean_offset, gain);
    return {Normalize(x, pivot, gain, shift), Map([](Expr p, Expr d) { return p + d; }, pivot, mean_offset), variance};
  }

  Values LowerInference(Value x, Value scale, Value offset, Value mean, Value variance) {
    return {Normalize(x, mean, ComputeGain(scale, variance), offset)};
  }

  Values LowerGrad(Value x, Value scale, Value mean, Value variance, Value dy) {
    const Value means = BroadcastFeatures(mean);
    const Values sums = SumPerFeature({dy, Map([](Expr a, Expr m, Expr g) { return (a - m) * g; }, x, means, dy)});
    if (elements_per_feature_ == 0) return {x, sums[1], sums[0]};
    const Value scale_grad = ComputeGain(sums[1], variance);
    const Value mean_grad = Map([n = elements_per_feature_](Expr sum) { return sum / n; }, sums[0]);
    const Value slope =
        Map([n = elements_per_feature_, e = epsilon_](Expr sum, Expr v) { return -sum / ((v + e) * n); }, sums[1],
            variance);
    const Value dx = Map(
        [](Expr a, Expr g, Expr m, Expr mean_g, Expr s, Expr gain) { return Fma(a - m, s, g - mean_g) * gain; }, x, dy,
        means, BroadcastFeatures(mean_grad), BroadcastFeatures(slope), BroadcastFeatures(ComputeGain(scale, variance)));
    return {dx, scale_grad, sums[0]};
  }

 private:
  template <typename Function, typename... Operands>
  Value Map(Function function, Operands... operands) {
    return tensors_.Map(type_, {operands...}, 1, [function](Graph& graph, std::span<const NodeId> x) -> NodeId {
      return [&]<std::size_t... kIndices>(std::index_sequence<kIndices...>) {
        return function(Expr(graph, x[kIndices])...);
      }(std::index_sequence_for<Operands...>());
    });
  }

  Value BroadcastFeatures(Value per_feature) { return Broadcast(tensors_, per_feature, dims_, {feature_}); }

  Values SumPerFeature(const Values& inputs) {
    const auto count = static_cast<int>(inputs.size());
    const Values zeros(count, tensors_.Splat(type_, {}, 0));
    return Reduce(tensors_, {std::make_shared<Reducer>(MakeBinaryReducer(Opcode::kAdd, type_, count)), inputs, zeros},
                  reduced_dims_);
  }

  Value ComputeGain(Value scale, Value variance) {
    return Map([e = epsilon_](Expr s, Expr v) { return s / (v + e).Op(Opcode::kSqrt); }, scale, variance);
  }

  Value Normalize(Value x, Value centre, Value gain, Value shift) {
    return Map([](Expr a, Expr c, Expr g, Expr s) { return Fma(a - c, g, s); }, x, BroadcastFeatures(centre),
               BroadcastFeatures(gain), BroadcastFeatures(shift));
  }

  // The mean of the elements that come first in memory. It sums their differences from the very first, so the pivot of
  // a constant is that constant, however large.
  Value ComputePivot(Value x) {
    std::vector<ir::SliceDim> sample;
    for (const std::int64_t extent : dims_) sample.push_back({0, extent, 1});
    const Dims order = tensors_[x].order.empty() ? ir::RowMajorLayout(dims_.size()) : tensors_.GetOrder(x);
    std::int64_t sampling_ratio = elements_per_feature_ > 0 ? kElementsPerSample : 1;
    double count = 1;
    for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
      if (*dim == feature_) continue;
      std::int64_t& limit = sample[*dim].limit;
      limit = CeilDiv(limit, sampling_ratio);
      sampling_ratio = std::max<std::int64_t>(1, sampling_ratio / std::max<std::int64_t>(1, dims_[*dim]));
      count *= static_cast<double>(limit);
    }
    if (count == 0) return tensors_.Splat(type_, {dims_[feature_]}, 0);
    const Value first =
        tensors_.Define(type_, {dims_[feature_]}, {0}, {{x, 1}}, 0,
                        [x, rank = dims_.size(), feature = feature_](StageBuilder& builder, const Index& index) {
                          Index element(rank);
                          element[feature] = index[0];
                          return builder.At(x, element);
                        });
    const Value samples = Slice(tensors_, x, sample);
    const Value differences = Map([](Expr a, Expr b) { return a - b; }, samples,
                                  Broadcast(tensors_, first, tensors_.GetDims(samples), {feature_}));
    // An infinite pivot would turn an infinite mean into NaN.
    return Map([count](Expr sum, Expr a) { return Select(Abs(sum) < INFINITY, a + sum / count, sum.Number(0)); },
               SumPerFeature({differences})[0], first);
  }

  Tensors& tensors_;
  Type type_;
  Dims dims_;
  std::int64_t feature_;
  double epsilon_;
  Dims reduced_dims_;
  double elements_per_feature_ = 1;
};

}  // namespace

Values BatchNormTraining(Tensors& tensors, const Values& operands, std::int64_t feature, double epsilon) {
  return BatchNorm(tensors, operands[0], feature, epsilon).LowerTraining(operands[0], operands[1], operands[2]);
}

Values BatchNormInference(Tensors& tensors, const Values& operands, std::int64_t feature, double epsilon) {
  return BatchNorm(tensors, operands[0], feature, epsilon)
      .LowerInference(operands[0], operands[1], operands[2], operands[3], operands[4]);
}

Values BatchNormGrad(Tensors& tensors, const Values& operands, std::int64_t feature, double epsilon) {
  return BatchNorm(tensors, operands[0], feature, epsilon)
      .LowerGrad(operands[0], operands[1], operands[2], operands[3], operands[4]);
}

}  // namespace shapejit::codegen

#include <bit>

#include "ops/axes.h"
#include "ops/reductions.h"
#include "ops/request.h"
#include "support/error.h"

namespace shapejit::ops {
namespace {

const View* GetPointerOrNull(const std::optional<View>& view) { return view ? &*view : nullptr; }

// HLO's batch norm takes one type throughout, where PyTorch mixes 16-bit activations with f32 statistics.
class BatchNormOperands {
 public:
  BatchNormOperands(Op x, const BatchNormOptions& options)
      : b_(x.builder()), shape_(x.shape()), axis_(NormalizeAxis(options.axis, shape_.rank())) {}

  std::int64_t axis() const { return axis_; }

  Op CheckActivation(std::string_view name, Op values) const { return CheckAndConvert(name, values, shape_.dims()); }

  Op CheckPerChannel(std::string_view name, std::optional<Op> values, double if_missing = 0) const {
    const Dims dims = {shape_.dims()[axis_]};
    return values ? CheckAndConvert(name, *values, dims)
                  : b_.Broadcast(b_.Constant(GetComputeType(shape_.type()), if_missing), dims);
  }

  Output MakeActivationOutput(Op values) const { return {b_.Convert(values, shape_.type()), shape_.minor_to_major()}; }

  // `tuple` holds an array with the shape of x, followed by two per-channel arrays.
  Outputs MakeTupleOutputs(Op tuple) const {
    return {MakeActivationOutput(b_.GetTupleElement(tuple, 0)),
            {b_.GetTupleElement(tuple, 1)},
            {b_.GetTupleElement(tuple, 2)}};
  }

 private:
  Op CheckAndConvert(std::string_view name, Op values, const Dims& dims) const {
    RequireFloat(name, values);
    if (values.shape().dims() != dims) {
      ThrowError("{} is {}; expected {}, since x is {} with its channels on axis {}", name, values.shape().ToString(),
                 Shape(values.shape().type(), dims).ToString(), shape_.ToString(), axis_);
    }
    return b_.Convert(values, GetComputeType(shape_.type()));
  }

  Builder& b_;
  Shape shape_;
  std::int64_t axis_;
};

std::uint64_t GetEpsilonBits(const BatchNormOptions& options) { return std::bit_cast<std::uint64_t>(options.eps); }

}  // namespace

Call<3> BatchNormTraining(const View& x, const std::optional<View>& weight, const std::optional<View>& bias,
                          const BatchNormOptions& options, const Settings& settings) {
  const auto build = [&](Builder& b, const Parameters& parameters) {
    const BatchNormOperands operands(*parameters[0], options);
    const Op input = operands.CheckActivation("x", *parameters[0]);
    return operands.MakeTupleOutputs(b.BatchNormTraining(input, operands.CheckPerChannel("weight", parameters[1], 1),
                                                         operands.CheckPerChannel("bias", parameters[2]), options.eps,
                                                         operands.axis()));
  };
  return Request("batch_norm_training", settings, {&x, GetPointerOrNull(weight), GetPointerOrNull(bias)})
      .AddToKey(GetEpsilonBits(options), options.axis)
      .Specialize<3>(build);
}

Call<> BatchNormInference(const View& x, const View& mean, const View& var, const std::optional<View>& weight,
                          const std::optional<View>& bias, const BatchNormOptions& options, const Settings& settings) {
  const auto build = [&](Builder& b, const Parameters& parameters) -> Outputs {
    const BatchNormOperands operands(*parameters[0], options);
    const Op input = operands.CheckActivation("x", *parameters[0]);
    return {operands.MakeActivationOutput(b.BatchNormInference(
        input, operands.CheckPerChannel("weight", parameters[3], 1), operands.CheckPerChannel("bias", parameters[4]),
        operands.CheckPerChannel("mean", parameters[1]), operands.CheckPerChannel("var", parameters[2]), options.eps,
        operands.axis()))};
  };
  return Request("batch_norm_inference", settings, {&x, &mean, &var, GetPointerOrNull(weight), GetPointerOrNull(bias)})
      .AddToKey(GetEpsilonBits(options), options.axis)
      .Specialize(build);
}

Call<3> BatchNormGrad(const View& x, const View& grad, const View& mean, const View& var,
                      const std::optional<View>& weight, const BatchNormOptions& options, const Settings& settings) {
  const auto build = [&](Builder& b, const Parameters& parameters) {
    const BatchNormOperands operands(*parameters[0], options);
    const Op input = operands.CheckActivation("x", *parameters[0]);
    return operands.MakeTupleOutputs(
        b.BatchNormGrad(input, operands.CheckPerChannel("weight", parameters[4], 1),
                        operands.CheckPerChannel("mean", parameters[2]), operands.CheckPerChannel("var", parameters[3]),
                        operands.CheckActivation("grad", *parameters[1]), options.eps, operands.axis()));
  };
  return Request("batch_norm_grad", settings, {&x, &grad, &mean, &var, GetPointerOrNull(weight)})
      .AddToKey(GetEpsilonBits(options), options.axis)
      .Specialize<3>(build);
}

}  // namespace shapejit::ops

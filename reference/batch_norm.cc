#include "reference/batch_norm.h"

#include <cmath>

namespace shapejit::reference {
namespace {

// The operands and results of one batch-norm op, seen a feature at a time.
class FeatureView {
 public:
  FeatureView(const ir::Instruction& op, const Arrays& operands, Noise& noise) : operands_(operands), noise_(noise) {
    const Dims& dims = operands[0].shape().dims();
    for (std::int64_t d = 0; d < op.index; ++d) outer_ *= dims[d];
    count_ = dims[op.index];
    for (std::size_t d = op.index + 1; d < dims.size(); ++d) inner_ *= dims[d];
    for (const Shape& leaf : op.shape.Leaves()) results_.push_back(MakeRowMajorZeros(leaf));
  }

  std::int64_t count() const { return count_; }
  Real elements_per_feature() const { return static_cast<Real>(outer_ * inner_); }
  const Arrays& results() const { return results_; }

  template <typename Visit>
  void ForEachElement(std::int64_t feature, Visit visit) const {
    for (std::int64_t outer = 0; outer < outer_; ++outer) {
      for (std::int64_t inner = 0; inner < inner_; ++inner) visit((outer * count_ + feature) * inner_ + inner);
    }
  }

  template <typename Term>
  Real SumTerms(std::int64_t feature, Term term) const {
    Real sum = 0;
    ForEachElement(feature, [&](std::int64_t i) { sum += term(i); });
    return sum;
  }

  Real ReadOperand(int operand, std::int64_t i) {
    return noise_.PerturbTerm(Read(operands_[operand], i).real, operands_[operand].shape().type());
  }

  void WriteResult(int result, std::int64_t i, Real value) {
    Write(results_[result], i, {.real = noise_.PerturbResult(value, results_[result].shape().type())});
  }

 private:
  const Arrays& operands_;
  Noise& noise_;
  Arrays results_;
  std::int64_t outer_ = 1;
  std::int64_t count_;
  std::int64_t inner_ = 1;
};

void Normalize(FeatureView& features, std::int64_t feature, Real mean, Real variance, double epsilon) {
  enum : std::uint8_t { kX, kScale, kOffset };
  const Real deviation = std::sqrt(variance + epsilon);
  features.ForEachElement(feature, [&](std::int64_t i) {
    features.WriteResult(0, i,
                         (features.ReadOperand(kX, i) - mean) / deviation * features.ReadOperand(kScale, feature) +
                             features.ReadOperand(kOffset, feature));
  });
}

}  // namespace

Arrays BatchNormTraining(const ir::Instruction& op, const Arrays& operands, Noise& noise) {
  FeatureView features(op, operands, noise);
  for (std::int64_t feature = 0; feature < features.count(); ++feature) {
    const auto compute_mean = [&](Real pivot) {
      return pivot + (features.SumTerms(feature, [&](std::int64_t i) { return features.ReadOperand(0, i) - pivot; }) /
                      features.elements_per_feature());
    };
    // The second pass removes the first's rounding error, whose square could exceed the largest f64.
    const Real estimate = compute_mean(0);
    const Real mean = std::isfinite(estimate) ? compute_mean(estimate) : estimate;
    const Real variance = features.SumTerms(feature, [&](std::int64_t i) {
      const Real centred = features.ReadOperand(0, i) - mean;
      return centred * centred;
    }) / features.elements_per_feature();
    Normalize(features, feature, mean, variance, op.epsilon);
    features.WriteResult(1, feature, mean);
    features.WriteResult(2, feature, variance);
  }
  return features.results();
}

Arrays BatchNormInference(const ir::Instruction& op, const Arrays& operands, Noise& noise) {
  enum : std::uint8_t { kMean = 3, kVariance };
  FeatureView features(op, operands, noise);
  for (std::int64_t feature = 0; feature < features.count(); ++feature) {
    const Real mean = features.ReadOperand(kMean, feature);
    Normalize(features, feature, mean, features.ReadOperand(kVariance, feature), op.epsilon);
  }
  return features.results();
}

Arrays BatchNormGrad(const ir::Instruction& op, const Arrays& operands, Noise& noise) {
  enum : std::uint8_t { kX, kScale, kMean, kVariance, kGrad };
  FeatureView features(op, operands, noise);
  for (std::int64_t feature = 0; feature < features.count(); ++feature) {
    const Real mean = features.ReadOperand(kMean, feature);
    const Real deviation = std::sqrt(features.ReadOperand(kVariance, feature) + op.epsilon);
    const auto normalized = [&](std::int64_t i) { return (features.ReadOperand(kX, i) - mean) / deviation; };
    const Real grad_offset = features.SumTerms(feature, [&](std::int64_t i) { return features.ReadOperand(kGrad, i); });
    const Real grad_scale =
        features.SumTerms(feature, [&](std::int64_t i) { return features.ReadOperand(kGrad, i) * normalized(i); });
    features.ForEachElement(feature, [&](std::int64_t i) {
      const Real through_statistics = (grad_offset + normalized(i) * grad_scale) / features.elements_per_feature();
      features.WriteResult(
          0, i,
          features.ReadOperand(kScale, feature) / deviation * (features.ReadOperand(kGrad, i) - through_statistics));
    });
    features.WriteResult(1, feature, grad_scale);
    features.WriteResult(2, feature, grad_offset);
  }
  return features.results();
}

}  // namespace shapejit::reference

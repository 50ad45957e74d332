// Bayesian optimization: the `guided` strategy.
//
// Each proposal fits a Gaussian process to the trials so far. With K the covariance matrix of the trials, y their
// speeds and k the covariances of a new point with them, the point's speed is normal with mean k' K^-1 y and variance
// 1 - k' K^-1 k. Both come from the Cholesky factor L of K: with w = L^-1 k, they are w . (L^-1 y) and 1 - w . w.
//
// The proposal is the sampled point with the greatest expected improvement over the best trial. So a point is chosen
// either for a high mean, because it differs from a fast trial in one knob, or for a high variance, because it is far
// from every trial.
#include "tune/gaussian_process.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "tune/space.h"

namespace shapejit::tune {
namespace {

// A proposal must cost less than the measurement that it saves, and the model's cost is cubic in its trials.
constexpr std::size_t kMaxModelledTrials = 64;
// The points that a proposal scores, besides the neighbours of the best: random ones explore, and mutations exploit.
constexpr int kRandomPointCount = 48;
constexpr int kMutatedPointCount = 48;
constexpr double kNoiseVariance = 0.02;  // Of a measurement, as a fraction of the prior variance.
// Keeps the search exploring when the first trials all have the same speed.
constexpr double kMinDeviation = 0.02;

using Vector = std::vector<double>;

double Dot(const Vector& a, const Vector& b, std::size_t count) {
  return std::transform_reduce(a.begin(), a.begin() + static_cast<std::ptrdiff_t>(count), b.begin(), 0.0);
}

// The covariance of two points: a product over the knobs, so that effects mostly add up but may interact. Each factor
// decays with the distance between the indices of the two values.
class Covariance {
 public:
  explicit Covariance(const Space& space) {
    const double weight = std::min(0.6, 2.0 / static_cast<double>(space.knobs.size()));
    for (const Knob& knob : space.knobs) {
      const auto count = static_cast<double>(knob.values.size());
      Vector& by_distance = factors_.emplace_back();
      for (double distance = 0; distance < count; ++distance)
        by_distance.push_back(1 - weight * (1 - std::exp(-2 * distance / std::max(count - 1, 1.0))));
    }
  }

  double operator()(const Point& a, const Point& b) const {
    double product = 1;
    for (std::size_t k = 0; k < a.size(); ++k) product *= factors_[k][std::abs(a[k] - b[k])];
    return product;
  }

 private:
  std::vector<Vector> factors_;
};

// Models speed relative to the best. Unlike time it is bounded, so a failed or very slow trial is no outlier.
class GaussianProcess {
 public:
  GaussianProcess(const Search& search, std::vector<const Trial*> trials)
      : covariance_(search.space()), trials_(std::move(trials)) {
    for (const Trial* trial : trials_)
      speeds_.push_back(std::isfinite(trial->seconds) ? search.best().seconds / trial->seconds : 0);
    const auto count = static_cast<double>(speeds_.size());
    mean_ = std::reduce(speeds_.begin(), speeds_.end()) / count;
    for (double& speed : speeds_) speed -= mean_;
    for (const Trial* trial : trials_) {
      Vector row = Solve(ComputeCovariances(trial->point));
      row.push_back(std::sqrt(1 + kNoiseVariance - Dot(row, row, row.size())));
      cholesky_.push_back(std::move(row));
    }
    speeds_ = Solve(std::move(speeds_));
    // The maximum-likelihood scale.
    deviation_ = std::max(std::sqrt(Dot(speeds_, speeds_, speeds_.size()) / count), kMinDeviation);
  }

  double ComputeExpectedImprovement(const Point& point) const {
    const Vector weights = Solve(ComputeCovariances(point));
    const double gain = mean_ + Dot(weights, speeds_, weights.size()) - 1;
    const double standard_deviation = deviation_ * std::sqrt(std::max(1 - Dot(weights, weights, weights.size()), 1e-9));
    const double z = gain / standard_deviation;
    const double normal_cdf = std::erfc(-z / std::numbers::sqrt2) / 2;
    const double normal_pdf = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
    return gain * normal_cdf + standard_deviation * normal_pdf;
  }

 private:
  // Returns the covariances of `point` with the trials that are already in the Cholesky factor.
  Vector ComputeCovariances(const Point& point) const {
    Vector covariances(cholesky_.size());
    for (std::size_t i = 0; i < covariances.size(); ++i) covariances[i] = covariance_(point, trials_[i]->point);
    return covariances;
  }

  // Returns L^-1 x, by forward substitution.
  Vector Solve(Vector x) const {
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = (x[i] - Dot(cholesky_[i], x, i)) / cholesky_[i][i];
    return x;
  }

  Covariance covariance_;
  std::vector<const Trial*> trials_;
  std::vector<Vector> cholesky_;  // The rows of a lower triangle.
  Vector speeds_;                 // Centred, and solved against the factor.
  double mean_ = 0;
  double deviation_ = 0;
};

// The fastest evaluations, and the latest trials so that the search moves away from the region just tried.
std::vector<const Trial*> SelectModelledTrials(const Search& search) {
  std::vector<const Trial*> older;
  std::vector<const Trial*> chosen;
  const std::vector<Trial>& trials = search.trials();
  for (auto trial = trials.rbegin(); trial != trials.rend(); ++trial) {
    if (chosen.size() < kMaxModelledTrials / 2) {
      chosen.push_back(&*trial);
    } else if (trial->is_evaluation || trials.size() <= kMaxModelledTrials) {
      older.push_back(&*trial);
    }
  }
  std::ranges::stable_sort(older, {}, &Trial::seconds);
  if (older.size() > kMaxModelledTrials / 2) older.resize(kMaxModelledTrials / 2);
  chosen.insert(chosen.end(), older.begin(), older.end());
  return chosen;
}

class GuidedStrategy {
 public:
  std::optional<Point> operator()(const Search& search) {
    if (!random_) random_.emplace(search.seed());
    const Space& space = search.space();
    std::vector<Point> pool = ListNeighbours(space, search.best().point);
    for (int i = 0; i < kMutatedPointCount; ++i)
      pool.push_back(MutatePoint(space, search.best().point, 2 + i % 3, *random_));
    for (int i = 0; i < kRandomPointCount; ++i) pool.push_back(SamplePoint(space, *random_));

    const GaussianProcess model(search, SelectModelledTrials(search));
    const Point* choice = nullptr;
    double max_improvement = -1;
    for (const Point& point : pool) {
      if (!IsUntried(search, point)) continue;
      if (const double improvement = model.ComputeExpectedImprovement(point); improvement > max_improvement) {
        max_improvement = improvement;
        choice = &point;
      }
    }
    return choice != nullptr ? *choice : SampleUntriedPoint(search, *random_);
  }

 private:
  std::optional<RandomEngine> random_;
};

}  // namespace

Strategy MakeGuidedStrategy() { return GuidedStrategy(); }

}  // namespace shapejit::tune

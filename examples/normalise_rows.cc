// Builds a program that gives each row mean 0 and variance 1, runs it on vectors, and checks it with one-call ops.

#include <shapejit/shapejit.h>

#include <array>
#include <cmath>
#include <iostream>
#include <vector>

namespace {

namespace sj = shapejit;

constexpr std::int64_t kRowCount = 1000;
constexpr std::int64_t kColumnCount = 768;

sj::Module BuildNormaliseRows() {
  sj::Builder b("normalise_rows");
  const auto row_means = [&](sj::Op values) { return b.Reduce(values, 0, sj::Combiner::Add(), {1}) / kColumnCount; };
  const sj::Op x = b.Parameter(sj::Shape(sj::Type::kF32, {kRowCount, kColumnCount}));
  const sj::Op centred = b.Sub(x, row_means(x), {0});
  return b.Build(b.Mul(centred, b.Rsqrt(row_means(centred * centred) + 1e-5), {0}));
}

bool RunAndCheck() {
  const sj::Executable normalise = sj::Compile(BuildNormaliseRows());
  std::vector<float> x(kRowCount * kColumnCount);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i % 97);
  std::vector<float> y(x.size());
  normalise.Run(std::array<const void*, 1>{x.data()}, std::array<void*, 1>{y.data()});

  // With the rows as channels, batch norm's statistics are those of each row.
  const auto [unused, means, variances] =
      sj::ops::BatchNormTraining({y.data(), {kRowCount, kColumnCount}}, {}, {}, {.axis = 0}).Run();
  const double mean = sj::ops::Reduce(means, sj::ops::Reduction::kMax).Run().ToLiteral().Get({});
  const double variance = sj::ops::Reduce(variances, sj::ops::Reduction::kMin).Run().ToLiteral().Get({});
  std::cout << "kernels: " << normalise.stats().kernels << "\nlargest mean: " << mean
            << "\nsmallest variance: " << variance << '\n';
  return std::abs(mean) < 1e-4 && std::abs(variance - 1) < 1e-4;
}

}  // namespace

int main() {
  try {
    return RunAndCheck() ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

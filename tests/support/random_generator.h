#pragma once

#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "shapejit/shape.h"

namespace shapejit::test {

// Seeded choices. The standard distributions are avoided, since they differ between libraries.
class RandomGenerator {
 public:
  explicit RandomGenerator(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t DrawBits() { return engine_(); }
  // `low` and `high` are both included.
  std::int64_t DrawBetween(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(DrawBits() % static_cast<std::uint64_t>(high - low + 1));
  }
  std::int64_t DrawBelow(std::int64_t limit) { return DrawBetween(0, limit - 1); }
  bool OneIn(int odds) { return DrawBelow(odds) == 0; }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[DrawBelow(std::ssize(choices))];
  }
  template <typename Choices>
  auto Pick(const Choices& choices) {
    return choices[DrawBelow(std::ssize(choices))];
  }

  Dims DrawPermutation(std::int64_t count) {
    Dims order(count);
    std::iota(order.begin(), order.end(), 0);
    for (std::int64_t i = 1; i < count; ++i) std::swap(order[i], order[DrawBelow(i + 1)]);
    return order;
  }
  // Returns a random subset of [0, count), in ascending order.
  Dims DrawSubset(std::int64_t count) {
    Dims chosen;
    for (std::int64_t i = 0; i < count; ++i) {
      if (OneIn(2)) chosen.push_back(i);
    }
    return chosen;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace shapejit::test

#include "tune/space.h"

#include <algorithm>

namespace shapejit::tune {

std::uint64_t Space::Size() const {
  if (!recorded.empty()) return recorded.size();
  std::uint64_t size = 1;
  for (const Knob& knob : knobs) {
    if (__builtin_mul_overflow(size, knob.values.size(), &size)) return UINT64_MAX;
  }
  return size;
}

Point Space::At(std::uint64_t index) const {
  if (!recorded.empty()) return recorded.at(index);
  Point point(knobs.size());
  for (std::size_t k = knobs.size(); k-- > 0; index /= knobs[k].values.size())
    point[k] = static_cast<int>(index % knobs[k].values.size());
  return point;
}

bool Space::Contains(const Point& point) const {
  if (!recorded.empty()) return std::ranges::binary_search(recorded, point);
  return std::ranges::equal(point, knobs,
                            [](int index, const Knob& knob) { return index >= 0 && index < std::ssize(knob.values); });
}

Point Space::Default() const {
  Point point;
  for (const Knob& knob : knobs) point.push_back(knob.default_index);
  return point;
}

std::string Space::Describe(const Point& point) const { return ToString(GetSettings(*this, point)); }

Point SamplePoint(const Space& space, RandomEngine& random) {
  if (!space.recorded.empty()) return space.recorded[SampleIndex(space.recorded.size(), random)];
  Point point;
  for (const Knob& knob : space.knobs) point.push_back(static_cast<int>(SampleIndex(knob.values.size(), random)));
  return point;
}

Point SampleUntriedPoint(const Search& search, RandomEngine& random) {
  for (;;) {
    if (Point point = SamplePoint(search.space(), random); search.Find(point) == nullptr) return point;
  }
}

bool IsUntried(const Search& search, const Point& point) {
  return search.Find(point) == nullptr && search.space().Contains(point);
}

std::vector<Point> ListNeighbours(const Space& space, const Point& point) {
  std::vector<Point> neighbours;
  for (std::size_t k = 0; k < point.size(); ++k) {
    for (int index = 0; index < std::ssize(space.knobs[k].values); ++index) {
      if (index != point[k]) neighbours.emplace_back(point)[k] = index;
    }
  }
  return neighbours;
}

Point MutatePoint(const Space& space, Point point, int count, RandomEngine& random) {
  for (int i = 0; i < count; ++i) {
    const std::size_t k = SampleIndex(point.size(), random);
    point[k] = static_cast<int>(SampleIndex(space.knobs[k].values.size(), random));
  }
  return point;
}

Settings GetSettings(const Space& space, const Point& point) {
  Settings settings;
  for (std::size_t k = 0; k < space.knobs.size(); ++k) {
    const Knob& knob = space.knobs[k];
    if (point.at(k) != knob.default_index) settings[knob.name] = knob.values.at(point[k]);
  }
  return settings;
}

std::optional<Point> FindPoint(const Space& space, const Settings& settings) {
  Point point = space.Default();
  for (const auto& [name, value] : settings) {
    const auto knob = std::ranges::find(space.knobs, name, &Knob::name);
    if (knob == space.knobs.end()) return std::nullopt;
    const auto found = std::ranges::lower_bound(knob->values, value);
    if (found == knob->values.end() || *found != value) return std::nullopt;
    point[knob - space.knobs.begin()] = static_cast<int>(found - knob->values.begin());
  }
  return point;
}

}  // namespace shapejit::tune

#include "codegen/cuda/body.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "codegen/cuda/vector_access.h"

namespace shapejit::codegen::cuda {
namespace {

using std::int64_t;

// Leaves room for the lanes of a vector.
constexpr int64_t kMaxNarrowIndex = INT32_MAX - 64;

int64_t GetCommonScale(const Affine& affine) {
  int64_t divisor = 0;
  for (const auto& term : affine.terms) divisor = std::gcd(divisor, term.scale);
  return divisor;
}

std::string PrintGuarded(const Conditions& conditions, const std::string& statement) {
  return conditions.empty() ? statement : fmt::format("if ({}) {}", PrintConjunction(conditions), statement);
}

std::string PrintConditionArgument(const Conditions& conditions) {
  return conditions.empty() ? "" : ", " + PrintConjunction(conditions);
}

}  // namespace

Conditions IntersectConditions(const Conditions& a, const Conditions& b) {
  Conditions common;
  std::ranges::set_intersection(a, b, std::inserter(common, common.end()));
  return common;
}

std::string PrintConjunction(const Conditions& conditions) {
  return conditions.empty() ? "true" : fmt::format("{}", fmt::join(conditions, " & "));
}

Affine Body::AddVariable(Variable variable) {
  extents_.push_back(variable.extent);
  variables_.push_back(std::move(variable));
  return Affine::Axis(static_cast<int>(variables_.size()) - 1);
}

std::string Body::Define(std::vector<std::string>& lines, char prefix, std::string_view type,
                         const std::string& expression) {
  const auto [entry, is_new] = names_.try_emplace(fmt::format("{}{} {}", prefix, type, expression));
  if (is_new) {
    entry->second = fmt::format("{}{}", prefix, next_name_++);
    lines.push_back(fmt::format("const {} {} = {};", type, entry->second, expression));
  }
  return entry->second;
}

std::string Body::DefineValue(Type type, const std::string& expression) {
  return Define(value_lines_, 'v', NameOf(type), expression);
}

bool Body::IsWide(const Affine& index) const {
  const Interval values = (index - index.constant).ComputeBounds(extents_);
  return std::max({-values.low, values.high, std::abs(index.constant), std::abs(values.low + index.constant),
                   std::abs(values.high + index.constant)}) > kMaxNarrowIndex;
}

std::string Body::PrintIndex(const Affine& index) {
  const bool wide = IsWide(index);
  const std::string_view suffix = wide ? "LL" : "";
  if (index.IsConstant()) return fmt::format("{}{}", index.constant, suffix);
  std::string sum;
  for (const auto& [axis, scale] : index.terms) {
    const Variable& variable = variables_[axis];
    sum += scale < 0 ? (sum.empty() ? "-" : " - ") : sum.empty() ? "" : " + ";
    if (std::abs(scale) != 1 || wide) sum += fmt::format("{}{} * ", std::abs(scale), suffix);
    sum += Define(index_lines_, 'x', variable.extent > kMaxNarrowIndex ? "s64" : "s32", variable.definition);
  }
  if (sum.find_first_of(" -") != std::string::npos) sum = Define(index_lines_, 'i', wide ? "s64" : "s32", sum);
  if (index.constant == 0) return sum;
  return fmt::format("{} {} {}", sum, index.constant < 0 ? '-' : '+', std::abs(index.constant));
}

std::string Body::ExpandIndex(const Affine& index) const {
  const std::string_view type = IsWide(index) ? "s64" : "s32";
  std::string sum = fmt::format("{}({})", type, index.constant);
  for (const auto& [axis, scale] : index.terms) {
    sum += fmt::format(" + {} * {}({})", scale, type, variables_[axis].definition);
  }
  return sum;
}

bool Body::Require(const BoundsCheck& range, Conditions& conditions) {
  const CheckResult truth = range.EvaluateCheck(range.index.ComputeBounds(extents_));
  if (truth != CheckResult::kSometimes) return truth == CheckResult::kAlways;
  // Without the common factor, the lanes of a thread tile that agree get the very same condition.
  const int64_t divisor = GetCommonScale(range.index);
  Affine reduced;
  for (const auto& [axis, scale] : range.index.terms) reduced.terms.push_back({axis, scale / divisor});
  const int64_t low = CeilDiv(-range.index.constant, divisor);
  const int64_t high = FloorDiv(range.limit - 1 - range.index.constant, divisor);
  if (low > high) return false;
  const Interval values = reduced.ComputeBounds(extents_);
  const std::string index = PrintIndex(reduced);
  if (low > values.low) conditions.insert(Define(index_lines_, 'c', "pred", fmt::format("{} >= {}", index, low)));
  if (high < values.high) conditions.insert(Define(index_lines_, 'c', "pred", fmt::format("{} <= {}", index, high)));
  return true;
}

int64_t Body::GetElementCount(int buffer) const {
  return buffers_[buffer].offsets.high - buffers_[buffer].offsets.low + 1;
}

Body::AccessGroup& Body::FindAccessGroup(std::deque<AccessGroup>& groups, int buffer, const Affine& offset,
                                         const Conditions* only_under) {
  const auto found = std::ranges::find_if(groups, [&](const AccessGroup& group) {
    return group.buffer == buffer && group.base.terms == offset.terms &&
           (only_under == nullptr || group.elements.front().conditions == *only_under);
  });
  return found != groups.end() ? *found : groups.emplace_back(AccessGroup{buffer, offset - offset.constant, {}});
}

std::string Body::Load(int buffer, const Affine& offset, const Conditions& conditions) {
  AccessGroup& group =
      FindAccessGroup(loads_, buffer, offset, AllowsOverread(buffers_[buffer]) ? nullptr : &conditions);
  const int64_t from_base = offset.constant - buffers_[buffer].offsets.low;
  const auto earlier = std::ranges::find(group.elements, from_base, &Element::offset);
  std::string name = earlier != group.elements.end() ? earlier->value : fmt::format("v{}", next_name_++);
  group.elements.push_back({from_base, name, conditions});
  return name;
}

std::string Body::Gather(int buffer, const Affine& offset, const std::string& computed, Conditions conditions) {
  const Affine from_start = offset - buffers_[buffer].offsets.low;
  const bool wide = IsWide(from_start) || GetElementCount(buffer) > kMaxNarrowIndex;
  return DefineValue(buffers_[buffer].type,
                     fmt::format("tile.b{}.Load<1>({}({}) + {}{})[0]", buffer, wide ? "s64" : "",
                                 PrintIndex(from_start), computed, PrintConditionArgument(conditions)));
}

void Body::Store(int buffer, const Affine& offset, const std::string& value, const Conditions& conditions) {
  FindAccessGroup(stores_, buffer, offset, nullptr)
      .elements.push_back({offset.constant - buffers_[buffer].offsets.low, value, conditions});
}

template <typename Visit>
void Body::ForEachVector(AccessGroup& group, bool exact, Visit visit) {
  std::ranges::stable_sort(group.elements, {}, &Element::offset);
  Dims offsets;
  for (const Element& element : group.elements) {
    if (offsets.empty() || offsets.back() != element.offset) offsets.push_back(element.offset);
  }
  const Buffer& buffer = buffers_[group.buffer];
  std::span<const Element> rest = group.elements;
  for (const VectorAccess& vector :
       CoverWithVectors(offsets, GetMaxVectorWidth(buffer.type, GetCommonScale(group.base)), exact)) {
    const auto count = std::ranges::lower_bound(rest, vector.start + vector.width, {}, &Element::offset) - rest.begin();
    vectors_of_arguments_ |= vector.width > 1 && !buffer.IsScratch();
    visit(group.base + vector.start, vector.width, rest.first(count));
    rest = rest.subspan(count);
  }
}

std::vector<std::string> Body::TakeStores() {
  std::vector<std::string> lines;
  for (AccessGroup& group : stores_) {
    const auto store = [&](const Affine& start, std::string_view values) {
      return fmt::format("tile.b{}.Store({}, {});", group.buffer, PrintIndex(start), values);
    };
    ForEachVector(group, true, [&](const Affine& start, int width, std::span<const Element> elements) {
      Conditions all;
      std::vector<std::string> values;
      std::vector<std::string> singles;
      for (const Element& element : elements) {
        all.insert(element.conditions.begin(), element.conditions.end());
        values.push_back(element.value);
        singles.push_back(PrintGuarded(element.conditions, store(group.base + element.offset, element.value)));
      }
      if (std::ssize(elements) > width) {  // Positions that exclude each other share an element.
        lines.insert(lines.end(), singles.begin(), singles.end());
        return;
      }
      lines.push_back(PrintGuarded(all, store(start, fmt::format("{}", fmt::join(values, ", ")))));
      if (std::ranges::all_of(elements, [&](const Element& element) { return element.conditions == all; })) return;
      lines.emplace_back("else {");
      for (const std::string& single : singles) lines.push_back("  " + single);
      lines.emplace_back("}");
    });
  }
  return lines;
}

// Loads where any of the elements may be needed, and never outside the buffer.
std::string Body::LoadVector(const AccessGroup& group, const Affine& start, int width,
                             std::span<const Element> elements) {
  Conditions common = elements.front().conditions;
  for (const Element& element : elements) common = IntersectConditions(common, element.conditions);
  std::set<int64_t> certain;  // The elements that exist whenever the common conditions hold.
  for (const Element& element : elements) {
    if (element.conditions == common) certain.insert(element.offset);
  }
  const int64_t count = GetElementCount(group.buffer);
  const Interval starts = start.ComputeBounds(extents_);
  const bool ends_on_vector = count % width == 0;
  const bool inside = (starts.low >= 0 && starts.high + width <= count) || std::ssize(certain) == width ||
                      (ends_on_vector && !certain.empty());
  if (!inside && !ends_on_vector) {
    const bool wide = IsWide(start) || count > kMaxNarrowIndex;
    return fmt::format("tile.b{}.LoadClipped<{}, {}>({}, {}{})", group.buffer, width, wide ? "s64" : "s32",
                       PrintIndex(start), count, PrintConditionArgument(common));
  }
  if (!inside && !Require({start, count}, common)) common = {"false"};
  return fmt::format("tile.b{}.Load<{}>({}{})", group.buffer, width, PrintIndex(start), PrintConditionArgument(common));
}

std::vector<std::string> Body::TakeValues() {
  std::vector<std::string> load_lines;
  for (AccessGroup& group : loads_) {
    const Buffer& buffer = buffers_[group.buffer];
    ForEachVector(
        group, !AllowsOverread(buffer), [&](const Affine& start, int width, std::span<const Element> elements) {
          std::string pack = LoadVector(group, start, width, elements);
          if (width > 1) pack = Define(load_lines, 'p', "auto", pack);
          std::vector<std::string> lanes;
          for (const Element& element : elements) {
            std::string lane = fmt::format("{} = {}[{}]", element.value, pack, element.offset - start.constant);
            if (lanes.empty() || lanes.back() != lane) lanes.push_back(std::move(lane));
          }
          load_lines.push_back(fmt::format("const {} {};", NameOf(buffer.type), fmt::join(lanes, ", ")));
        });
  }
  std::vector<std::string> lines = std::move(index_lines_);
  std::ranges::move(load_lines, std::back_inserter(lines));
  std::ranges::move(value_lines_, std::back_inserter(lines));
  return lines;
}

}  // namespace shapejit::codegen::cuda

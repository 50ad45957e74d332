#include "ir/verify/op_view.h"

#include <fmt/ranges.h>

#include "ir/dims.h"
#include "ir/limits.h"
#include "support/error.h"

namespace shapejit::ir {

std::string OpView::DescribeOperand(int i) const {
  return fmt::format("operand '{}' is {}", GetOperand(i).name, GetOperand(i).shape.ToString());
}

void OpView::ExpectAtLeast(int operand_count) const {
  if (size() < operand_count)
    ThrowError("takes at least {}, but has {}", FormatCount(operand_count, "operand"), size());
}

void OpView::ExpectSameType(int i, int j) const {
  if ((*this)[i].type() != (*this)[j].type())
    ThrowError("the element types differ: {} and {}", DescribeOperand(i), DescribeOperand(j));
}

void OpView::ExpectSameDims(int i, int j) const {
  if ((*this)[i].dims() != (*this)[j].dims())
    ThrowError("the dimensions differ: {} and {}", DescribeOperand(i), DescribeOperand(j));
}

void OpView::ExpectShape(int i, const Shape& shape, std::string_view description) const {
  if (!(*this)[i].EqualIgnoringLayout(shape))
    ThrowError("{} must be {}, but {}", description, shape.ToString(), DescribeOperand(i));
}

void OpView::ExpectRank(int i, std::size_t count, std::string_view description) const {
  if (count != (*this)[i].dims().size()) {
    ThrowError("{} has {}, but {}, of rank {}", description, FormatCount(count, "dimension"), DescribeOperand(i),
               (*this)[i].rank());
  }
}

const Shape& OpView::ExpectParameters(int callee, const std::vector<const Shape*>& shapes) const {
  const Computation& called = GetCallee(callee);
  if (called.parameters.size() != shapes.size()) {
    ThrowError("'{}' has {}, but is given {}", called.name, FormatCount(called.parameters.size(), "parameter"),
               shapes.size());
  }
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Shape& parameter = called.instructions[called.parameters[i]].shape;
    if (!parameter.EqualIgnoringLayout(*shapes[i])) {
      ThrowError("parameter {} of '{}' is {}, but is given {}", i, called.name, parameter.ToString(),
                 shapes[i]->ToString());
    }
  }
  return called.instructions[called.root].shape;
}

std::uint64_t CheckDimensions(const Dims& dimensions, const Shape& shape, std::string_view description) {
  std::uint64_t mask = 0;
  for (const std::int64_t d : dimensions) {
    if (d < 0) ThrowError("{} has {}, but dimensions count from 0 and cannot be negative", description, d);
    if (d >= shape.rank()) ThrowError("{} has {}, but {} has no dimension {}", description, d, shape.ToString(), d);
    if ((mask >> d & 1) != 0) ThrowError("{}={{{}}} repeats dimension {}", description, fmt::join(dimensions, ","), d);
    mask |= std::uint64_t{1} << d;
  }
  return mask;
}

void CheckAtLeast(std::int64_t value, std::int64_t lowest, std::string_view description) {
  if (value < lowest) ThrowError("{} is {}, but must be at least {}", description, value, lowest);
  CheckExtent(value, description);
}

std::int64_t CheckExtent(WideInt value, std::string_view description) {
  if (value > kMaxElements || value < -kMaxElements) {
    ThrowError(ErrorCode::kResourceExhausted, "{} is too large: the limit is {}", description, kMaxElements);
  }
  return static_cast<std::int64_t>(value);
}

}  // namespace shapejit::ir

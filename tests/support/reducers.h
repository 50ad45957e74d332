#pragma once

#include "shapejit/builder.h"

// Reducers as JAX writes them.
namespace shapejit::test {

// The reducer of an argmax or argmin, on (value, index) pairs. It selects the first NaN, and the lower index of a tie.
inline Module MakeArgExtremeReducer(Type value_type, Type index_type, bool largest) {
  Builder b("arg_extreme");
  const Op x = b.Parameter(Shape(value_type, {}));
  const Op x_index = b.Parameter(Shape(index_type, {}));
  const Op y = b.Parameter(Shape(value_type, {}));
  const Op y_index = b.Parameter(Shape(index_type, {}));
  const Op keep = b.Or(largest ? b.Gt(x, y) : b.Lt(x, y), b.Ne(x, x));
  const Op keep_index = b.Or(keep, b.And(b.Eq(x, y), b.Lt(x_index, y_index)));
  return b.Build(b.Tuple({b.Select(keep, x, y), b.Select(keep_index, x_index, y_index)}));
}

inline Op BuildLogAddExp(Builder& b, Op x, Op y) {
  const Op difference = x - y;
  return b.Select(b.Ne(difference, difference), x + y, b.Max(x, y) + b.Log1p(b.Exp(-b.Abs(difference))));
}

}  // namespace shapejit::test

#pragma once

#include <array>

// The reducers that the one-call ops build and that lowering recognises and rebuilds. `b` is a Builder, or any object
// with the same methods over another type of `Value`. The order of the calls is the order of the instructions, which is
// an input of the problem id, so each statement makes at most one chain of calls.
namespace shapejit::ir {

// log(exp(x) + exp(y)), without overflow. If x - y is NaN, an operand is NaN or both are one infinity, and x + y is the
// result.
template <typename Emitter, typename Value>
Value EmitLogAddExp(Emitter& b, Value x, Value y) {
  const Value difference = b.Sub(x, y);
  const Value correction = b.Log1p(b.Exp(b.Neg(b.Abs(difference))));
  const Value finite_result = b.Add(b.Max(x, y), correction);
  const Value sum = b.Add(x, y);
  return b.Select(b.Ne(difference, difference), sum, finite_result);
}

// Returns the (value, index) pair that argmax or argmin keeps. wins_or_ties(value, other) emits whether `value` is NaN
// or at least as extreme as `other`. The lower index wins a tie.
template <typename Emitter, typename Value, typename Predicate>
std::array<Value, 2> EmitArgExtreme(Emitter& b, Predicate wins_or_ties, Value x, Value x_index, Value y,
                                    Value y_index) {
  const Value has_lower_index = b.Lt(x_index, y_index);
  const Value breaks_tie = b.Or(b.Not(wins_or_ties(y, x)), has_lower_index);
  const Value keeps_x = b.And(wins_or_ties(x, y), breaks_tie);
  return {b.Select(keeps_x, x, y), b.Select(keeps_x, x_index, y_index)};
}

}  // namespace shapejit::ir

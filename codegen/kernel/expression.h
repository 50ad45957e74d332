#pragma once

#include "codegen/kernel/graph.h"

namespace shapejit::codegen {

// A node with operators, so that generators read as formulas. A plain number takes the type of the other operand.
class Expr {
 public:
  Expr(Graph& graph, NodeId id) : graph_(&graph), id_(id) {}
  operator NodeId() const { return id_; }  // NOLINT(google-explicit-constructor): it is only a node.

  Graph& graph() const { return *graph_; }
  Type type() const { return graph_->GetType(id_); }
  Expr Number(double value) const { return {*graph_, graph_->Number(type(), value)}; }
  Expr Bits(std::uint64_t bits) const { return {*graph_, graph_->Constant(type(), bits)}; }
  Expr To(Type type) const { return {*graph_, graph_->Convert(type, id_)}; }
  Expr As(Type type) const { return {*graph_, graph_->Bitcast(type, id_)}; }
  Expr Op(Opcode opcode, NodeId other = kNoNode) const { return {*graph_, graph_->Op(opcode, id_, other)}; }
  Expr Compare(Direction direction, Expr other) const { return {*graph_, graph_->Compare(direction, id_, other)}; }

  Expr operator-() const { return Op(Opcode::kNegate); }
  Expr operator~() const { return Op(Opcode::kNot); }
  // By the type's signedness.
  Expr operator>>(int count) const {
    return Op(IsSigned(type()) ? Opcode::kShiftRightArithmetic : Opcode::kShiftRightLogical, Bits(count));
  }
  Expr operator<<(int count) const { return Op(Opcode::kShiftLeft, Bits(count)); }

 private:
  Graph* graph_;
  NodeId id_;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SHAPEJIT_EXPR_OPERATOR(symbol, method, what)                        \
  inline Expr operator symbol(Expr a, Expr b) { return a.method(what, b); } \
  template <typename T>                                                     \
    requires std::is_arithmetic_v<T>                                        \
  Expr operator symbol(Expr a, T b) {                                       \
    return a.method(what, a.Number(static_cast<double>(b)));                \
  }
// NOLINTEND(bugprone-macro-parentheses)
SHAPEJIT_EXPR_OPERATOR(+, Op, Opcode::kAdd)
SHAPEJIT_EXPR_OPERATOR(-, Op, Opcode::kSubtract)
SHAPEJIT_EXPR_OPERATOR(*, Op, Opcode::kMultiply)
SHAPEJIT_EXPR_OPERATOR(/, Op, Opcode::kDivide)
SHAPEJIT_EXPR_OPERATOR(&, Op, Opcode::kAnd)
SHAPEJIT_EXPR_OPERATOR(|, Op, Opcode::kOr)
SHAPEJIT_EXPR_OPERATOR(^, Op, Opcode::kXor)
SHAPEJIT_EXPR_OPERATOR(==, Compare, Direction::kEq)
SHAPEJIT_EXPR_OPERATOR(!=, Compare, Direction::kNe)
SHAPEJIT_EXPR_OPERATOR(<, Compare, Direction::kLt)
SHAPEJIT_EXPR_OPERATOR(<=, Compare, Direction::kLe)
SHAPEJIT_EXPR_OPERATOR(>, Compare, Direction::kGt)
SHAPEJIT_EXPR_OPERATOR(>=, Compare, Direction::kGe)
#undef SHAPEJIT_EXPR_OPERATOR

inline Expr Select(Expr condition, Expr if_true, Expr if_false) {
  return {condition.graph(), condition.graph().Select(condition, if_true, if_false)};
}
inline Expr Fma(Expr a, Expr b, Expr c) { return {a.graph(), a.graph().Fma(a, b, c)}; }
inline Expr Abs(Expr x) { return x.Op(Opcode::kAbs); }
inline Expr Max(Expr a, Expr b) { return a.Op(Opcode::kMaximum, b); }
inline Expr Min(Expr a, Expr b) { return a.Op(Opcode::kMinimum, b); }
inline Expr IsNan(Expr x) { return x.Compare(Direction::kNe, x); }

Expr CopySign(Expr magnitude, Expr sign);
// Converts an integer to an f64 that rounds to any narrower float just as the integer would.
Expr RoundToOddF64(Expr x);

}  // namespace shapejit::codegen

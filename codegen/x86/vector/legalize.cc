#include "codegen/x86/vector/legalize.h"

#include <cmath>

#include "codegen/kernel/expression.h"
#include "codegen/kernel/scalar.h"

namespace shapejit::codegen::x86 {
namespace {

using enum Type;

Expr ExpandBf16ToF32(Expr x) { return (x.As(kU16).To(kU32) << 16).As(kF32); }

Expr ExpandF32ToBf16(Expr x) {
  const Expr bits = x.As(kU32);
  // Truncating a NaN whose payload is all in the low half would give infinity, so set its quiet bit. The result of
  // arithmetic is already quiet.
  const Node source = x.graph()[x];
  const bool is_quiet = source.kind == NodeKind::kFma || source.Is(Opcode::kAdd) || source.Is(Opcode::kSubtract) ||
                        source.Is(Opcode::kMultiply) || source.Is(Opcode::kDivide);
  const Expr nan = is_quiet ? bits : bits | 0x400000;
  return (Select(IsNan(x), nan, bits + 0x7fff + ((bits >> 16) & 1)) >> 16).To(kU16).As(kBF16);
}

Expr ExpandPopcount(Expr x) {
  const auto repeat_byte = [&](std::uint64_t byte) { return x.Bits(0x0101010101010101 * byte); };
  Expr sum = x - ((x >> 1) & repeat_byte(0x55));
  sum = (sum & repeat_byte(0x33)) + ((sum >> 2) & repeat_byte(0x33));
  sum = (sum + (sum >> 4)) & repeat_byte(0x0f);
  for (int width = 8; width < GetBitWidth(x.type()); width *= 2) sum = sum + (sum >> width);
  return sum & 0x7f;
}

Expr ExpandLeadingZeros(Expr x) {
  for (int width = 1; width < GetBitWidth(x.type()); width *= 2) x = x | (x >> width);
  return ExpandPopcount(~x);
}

// Each pass rewrites what the ISA lacks in terms of simpler ops, which the next pass may rewrite again.
class Legalizer {
 public:
  explicit Legalizer(Isa isa) : isa_(isa), is_avx512_(isa == Isa::kAvx512) {}

  // Returns the new roots.
  std::vector<NodeId> LegalizeGraph(Graph& graph, std::vector<NodeId> roots) {
    for (is_first_pass_ = true;; is_first_pass_ = false) {
      const Graph old = std::exchange(graph, {});
      bool changed = false;
      roots = graph.Import(old, roots, [&](const Node& node) {
        const NodeId rewritten = LegalizeNode(graph, old, node);
        changed = changed || rewritten != kNoNode;
        return rewritten;
      });
      if (!changed) return roots;
    }
  }

 private:
  NodeId LegalizeNode(Graph& graph, const Graph& old, const Node& node) const {
    if (node.type == kPred && node.kind == NodeKind::kLoad)
      return Expr(graph, graph.Load(kU8, old.access(node), node.args[0])) != 0;
    if (node.type == kPred && node.kind == NodeKind::kArgument)
      return Expr(graph, graph.Argument(kU8, static_cast<int>(node.payload))) != 0;
    if (node.kind != NodeKind::kOp || node.type == kPred) return kNoNode;
    const Expr a(graph, node.args[0]);
    const Expr b(graph, node.args[1]);
    if (node.opcode == Opcode::kConvert) return LegalizeConversion(a, node.type);
    return IsFloat(node.type) ? LegalizeFloatOp(node.opcode, a) : LegalizeIntegerOp(node, a, b);
  }

  NodeId LegalizeFloatOp(Opcode opcode, Expr x) const {
    if (opcode == Opcode::kRsqrt) return x.Number(1) / x.Op(Opcode::kSqrt);
    if (opcode == Opcode::kExp && x.type() == kF32) return ExpandExpF32(x, isa_);
    if (opcode == Opcode::kTanh && x.type() == kF32) return ExpandTanhF32(x);
    return kNoNode;
  }

  NodeId LegalizeIntegerOp(const Node& node, Expr a, Expr b) const {
    const Type type = node.type;
    const int size = SizeOf(type);
    const Opcode opcode = node.opcode;
    const bool lacks_64_bits = !is_avx512_ && size == 8;
    switch (opcode) {
      case Opcode::kPopcnt:
        return ExpandPopcount(a.As(GetUnsignedType(size))).As(type);
      case Opcode::kClz:
        return ExpandLeadingZeros(a.As(GetUnsignedType(size))).As(type);
      case Opcode::kRemainder:
        return a - (a / b * b);
      case Opcode::kDivide: {
        // The float has more significand bits than the integers, so the quotient cannot round up to the next integer.
        const Type float_type = size == 4 ? kF64 : kF32;
        return size == 8 ? kNoNode : (a.To(float_type) / b.To(float_type)).To(size == 4 ? type : kS32).To(type);
      }
      case Opcode::kMultiply:
        return size == 1 ? (a.To(kU16) * b.To(kU16)).To(type) : kNoNode;
      case Opcode::kMaximum:
        return lacks_64_bits ? Select(a > b, a, b) : kNoNode;
      case Opcode::kMinimum:
        return lacks_64_bits ? Select(a < b, a, b) : kNoNode;
      case Opcode::kAbs:
        return lacks_64_bits ? Select(a < 0, -a, a) : kNoNode;
      case Opcode::kShiftLeft:
      case Opcode::kShiftRightLogical:
      case Opcode::kShiftRightArithmetic:
        return LegalizeShift(opcode, a, b);
      default:
        return kNoNode;
    }
  }

  NodeId LegalizeShift(Opcode opcode, Expr a, Expr count) const {
    const int size = SizeOf(a.type());
    const bool arithmetic = opcode == Opcode::kShiftRightArithmetic;
    if (size == 1 || (size == 2 && !is_avx512_ && !count.graph().GetConstantBits(count))) {
      const auto get_integer_type = arithmetic ? GetSignedType : GetUnsignedType;
      return a.As(get_integer_type(size))
          .To(get_integer_type(2 * size))
          .Op(opcode, count.To(get_integer_type(2 * size)))
          .To(a.type());
    }
    if (size < 8 || is_avx512_ || !arithmetic) return kNoNode;
    const Expr sign = Select(a.As(kS64) < 0, a.Number(-1), a.Number(0));
    return (a ^ sign).Op(Opcode::kShiftRightLogical, count) ^ sign;
  }

  NodeId LegalizeConversion(Expr x, Type to) const {
    const Type from = x.type();
    if (from == kPred) return Select(x, {x.graph(), x.graph().Number(to, 1)}, {x.graph(), x.graph().Number(to, 0)});
    if (from == kBF16) return ExpandBf16ToF32(x);
    if (to == kBF16) return ExpandF32ToBf16(x);
    if (IsFloat(from) == IsFloat(to)) return kNoNode;
    if (IsFloat(to)) return LegalizeIntegerToFloat(x, to);
    // A conversion in a later pass is either known to be in range or already wrapped in its saturation.
    return is_first_pass_ ? ConvertWithSaturation(x, to) : LegalizeFloatToInteger(x, to);
  }

  NodeId LegalizeIntegerToFloat(Expr x, Type to) const {
    if (SizeOf(x.type()) < 4) return x.To(kS32).To(to);
    if (is_avx512_ || x.type() == kS32) return kNoNode;
    // Both halves convert exactly, so the sum rounds once.
    if (x.type() == kU32) {
      const Expr high = (x >> 16).As(kS32).To(to);
      return Fma(high, high.Number(0x1p16), (x & 0xffff).As(kS32).To(to));
    }
    if (to == kF32) return RoundToOddF64(x).To(kF32);
    const Expr high = (x.As(kU64) >> 32).To(IsSigned(x.type()) ? kS32 : kU32).To(kF64);
    return Fma(high, high.Number(0x1p32), x.To(kU32).To(kF64));
  }

  static Expr ConvertWithSaturation(Expr x, Type to) {
    const Expr integer = x.To(to);
    const double lowest = ir::BitsToDouble(to, GetLowestBits(to));
    const double past_highest = std::ldexp(1.0, GetBitWidth(to) - (IsSigned(to) ? 1 : 0));
    const Expr too_low =
        IsSigned(to) ? Select(IsNan(x), integer.Number(0), integer.Bits(GetLowestBits(to))) : integer.Number(0);
    return Select(x >= past_highest, integer.Bits(GetHighestBits(to)), Select(x > lowest, integer, too_low));
  }

  NodeId LegalizeFloatToInteger(Expr x, Type to) const {
    if (is_avx512_ || to == kS32) return kNoNode;
    if (to == kU32) return Select(x >= 0x1p31, (x - 0x1p31).To(kS32).As(kU32) ^ 0x1p31, x.To(kS32).As(kU32));
    const Expr magnitude = Abs(x.To(kF64));
    const Expr high = (magnitude * 0x1p-32).Op(Opcode::kFloor);
    const Expr low = Fma(high, high.Number(-0x1p32), magnitude);
    const Expr integer = (high.To(kU32).To(to) << 32) | low.To(kU32).To(to);
    return Select(x < 0, -integer, integer);
  }

  Isa isa_;
  bool is_avx512_;
  bool is_first_pass_ = true;
};

NodeId ConvertPredToU8(Graph& graph, NodeId value) {
  return graph.GetType(value) == kPred ? graph.Convert(kU8, value) : value;
}

}  // namespace

Stage Legalize(const Stage& stage, Isa isa) {
  Stage legalized = stage;
  std::vector<NodeId> roots = legalized.GetRoots();
  for (NodeId& root : roots) root = ConvertPredToU8(legalized.graph, root);
  legalized.SetRoots(Legalizer(isa).LegalizeGraph(legalized.graph, std::move(roots)));

  Reducer& reducer = legalized.reduction.reducer;
  const auto count = static_cast<int>(reducer.results.size());
  for (int slot = 0; slot < count; ++slot) {
    Graph& graph = reducer.graph;
    NodeId& result = reducer.results[slot];
    const std::optional<Opcode> opcode = reducer.MatchBinaryOpcode(slot);
    if (graph.GetType(result) == kPred && reducer.IsReassociable() && opcode) {
      const NodeId accumulator = graph.Argument(kU8, slot);
      result = graph.Op(*opcode, accumulator, graph.Argument(kU8, count + slot));
    }
    result = ConvertPredToU8(graph, result);
  }
  if (count == 0) return legalized;
  roots = reducer.results;
  roots.append_range(reducer.results_if_ordered);
  roots = Legalizer(isa).LegalizeGraph(reducer.graph, std::move(roots));
  reducer.results.assign(roots.begin(), roots.begin() + count);
  reducer.results_if_ordered.assign(roots.begin() + count, roots.end());
  return legalized;
}

}  // namespace shapejit::codegen::x86

#include "codegen/lower/reducer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "codegen/kernel/expression.h"
#include "codegen/kernel/scalar.h"
#include "codegen/lower/elementwise.h"
#include "codegen/lower/flatten.h"
#include "ir/reducer_formulas.h"

namespace shapejit::codegen {
namespace {

// The methods of Builder that ir/reducer_formulas.h uses, on nodes of a graph.
struct ExprEmitter {
  static Expr Abs(Expr x) { return codegen::Abs(x); }
  static Expr Exp(Expr x) { return x.Op(Opcode::kExp); }
  static Expr Log1p(Expr x) { return x.Op(Opcode::kLog1p); }
  static Expr Neg(Expr x) { return -x; }
  static Expr Not(Expr x) { return ~x; }
  static Expr Add(Expr x, Expr y) { return x + y; }
  static Expr And(Expr x, Expr y) { return x & y; }
  static Expr Lt(Expr x, Expr y) { return x < y; }
  static Expr Max(Expr x, Expr y) { return codegen::Max(x, y); }
  static Expr Ne(Expr x, Expr y) { return x != y; }
  static Expr Or(Expr x, Expr y) { return x | y; }
  static Expr Sub(Expr x, Expr y) { return x - y; }
  static Expr Select(Expr condition, Expr x, Expr y) { return codegen::Select(condition, x, y); }
};
constexpr ExprEmitter kExprEmitter;

bool IsLogAddExp(const Reducer& reducer, std::size_t slot) {
  if (!reducer.graph[reducer.results[slot]].Is(Opcode::kSelect)) return false;
  // Equal nodes are shared, so building the formula in a copy of the graph finds it.
  Graph graph = reducer.graph;
  const Type type = graph.GetType(reducer.results[slot]);
  const Expr a(graph, graph.Argument(type, static_cast<int>(slot)));
  const Expr b(graph, graph.Argument(type, static_cast<int>(reducer.results.size() + slot)));
  return static_cast<NodeId>(ir::EmitLogAddExp(kExprEmitter, a, b)) == reducer.results[slot];
}

std::optional<std::uint64_t> FindIdentity(const Reducer& reducer, std::size_t slot) {
  const Type type = reducer.graph.GetType(reducer.results[slot]);
  const std::optional<Opcode> opcode = reducer.MatchBinaryOpcode(slot);
  if (!opcode) return IsLogAddExp(reducer, slot) ? std::optional(GetLowestBits(type)) : std::nullopt;
  switch (*opcode) {
    case Opcode::kAdd:
      return ToBits(type, -0.0);
    case Opcode::kMultiply:
      return ToBits(type, 1);
    case Opcode::kMaximum:
      return GetLowestBits(type);
    case Opcode::kMinimum:
      return GetHighestBits(type);
    case Opcode::kAnd:
      return GetAllOnes(type);
    case Opcode::kOr:
    case Opcode::kXor:
      return 0;
    default:
      return std::nullopt;
  }
}

// A body of compares, selects and logic on (value, index, value, index) depends only on the order of its arguments, so
// a few samples determine it. Returns the numbers of the arguments that it selects, or nullopt for any other body.
std::optional<std::array<NodeId, 2>> FindSelectedArguments(const Reducer& reducer,
                                                           const std::array<double, 4>& arguments) {
  const Graph& graph = reducer.graph;
  std::vector<int> values;  // For a pred its truth, and otherwise which argument it is.
  for (const Node& node : graph.nodes()) {
    const auto arg = [&](int i) { return values[node.args[i]]; };
    const bool is_pred = node.type == Type::kPred;
    if (node.kind == NodeKind::kArgument && !is_pred) {
      values.push_back(static_cast<int>(node.payload));
    } else if (node.Is(Opcode::kCompare) && arg(0) % 2 == arg(1) % 2) {
      const double a = arguments[arg(0)];
      const double b = arguments[arg(1)];
      values.push_back(std::array{a == b, a != b, (a < b), a <= b, (a > b), a >= b}[node.payload] ? 1 : 0);
    } else if (node.Is(Opcode::kSelect)) {
      values.push_back(arg(0) != 0 ? arg(1) : arg(2));
    } else if (is_pred && (node.Is(Opcode::kAnd) || node.Is(Opcode::kOr))) {
      values.push_back(node.Is(Opcode::kAnd) ? arg(0) & arg(1) : arg(0) | arg(1));
    } else if (is_pred && node.Is(Opcode::kNot)) {
      values.push_back(1 - arg(0));
    } else {
      return std::nullopt;
    }
  }
  return std::array{values[reducer.results[0]], values[reducer.results[1]]};
}

// Whether the body selects as ir::EmitArgExtreme does, for the largest value if `sign` is 1 and the smallest if it is
// -1. Frameworks spell argmax in many ways, so this tests every order of the values and the indices instead of a
// pattern.
bool IsArgExtreme(const Reducer& reducer, double sign, bool indices_increase) {
  constexpr int kNanRank = 2;
  const std::array<double, 3> values_by_rank{0, sign, NAN};  // A higher rank wins.
  const int rank_count = IsFloat(reducer.graph.GetType(reducer.results[0])) ? 3 : 2;
  const auto ranks = std::views::iota(0, rank_count);
  for (const auto [first, second] : std::views::cartesian_product(ranks, ranks)) {
    for (const double second_index : {-1.0, 0.0, 1.0}) {  // The first index is 0.
      if (indices_increase && first == kNanRank && second == kNanRank && second_index < 0) continue;
      const auto selected =
          FindSelectedArguments(reducer, {values_by_rank[first], 0, values_by_rank[second], second_index});
      if (!selected) return false;
      const auto [value_argument, index_argument] = *selected;
      if (value_argument % 2 != 0 || index_argument % 2 != 1) return false;
      const bool second_wins = second > first || (second == first && second_index < 0);
      const bool is_value_correct = first == second || (value_argument == 2) == second_wins;
      const bool is_index_correct = second_index == 0 || (index_argument == 3) == second_wins;
      if (!is_value_correct || !is_index_correct) return false;
    }
  }
  return true;
}

Reducer MakeArgExtremeReducer(Type value_type, Type index_type, bool is_max, bool init_is_first) {
  Graph graph;
  const Expr a(graph, graph.Argument(value_type, 0));
  const Expr a_index(graph, graph.Argument(index_type, 1));
  const Expr b(graph, graph.Argument(value_type, 2));
  const Expr b_index(graph, graph.Argument(index_type, 3));
  Expr a_wins_or_ties = is_max ? a >= b : a <= b;
  Expr b_wins_or_ties = is_max ? b >= a : b <= a;
  if (IsFloat(value_type)) {
    a_wins_or_ties = a_wins_or_ties | IsNan(a);
    b_wins_or_ties = b_wins_or_ties | IsNan(b);
  }
  const auto wins_or_ties = [&](NodeId value, NodeId /*other*/) {
    return value == static_cast<NodeId>(a) ? a_wins_or_ties : b_wins_or_ties;
  };
  const auto [value, index] = ir::EmitArgExtreme(kExprEmitter, wins_or_ties, a, a_index, b, b_index);
  Reducer reducer{{}, {value, index}};
  if (init_is_first) {
    // This never replaces the identity's index by that of an equal value. Such a value loses to the init anyway.
    const Expr selects_b = IsFloat(value_type) ? ~(is_max ? a >= b : a <= b) & (a == a) : ~a_wins_or_ties;
    reducer.results_if_ordered = {Select(selects_b, b, a), Select(selects_b, b_index, a_index)};
  }
  reducer.graph = std::move(graph);
  reducer.identity = {is_max ? GetLowestBits(value_type) : GetHighestBits(value_type), GetHighestBits(index_type)};
  return reducer;
}

}  // namespace

Reducer BuildReducer(const ir::Module& module, int computation) {
  const FlatProgram body = Flatten(module, computation);
  Graph graph;
  std::vector<NodeId> values;
  for (const FlatOp& op : body.ops) {
    std::vector<NodeId> operands;
    operands.reserve(op.operands.size());
    for (const FlatValue& operand : op.operands) operands.push_back(values[operand.op]);
    if (op.instruction == nullptr) {
      const Type type = GetComputeType(body.parameters[values.size()].type());
      values.push_back(graph.Argument(type, static_cast<int>(values.size())));
    } else if (op.instruction->opcode == ir::Opcode::kConstant) {
      values.push_back(graph.Constant(op.instruction->shape.type(), GetElementBits(op.instruction->literal, 0)));
    } else {
      // Any other op is the identity on a scalar.
      values.push_back(ir::IsElementwise(op.instruction->opcode) ? BuildElementwise(graph, op, operands) : operands[0]);
    }
  }
  std::vector<NodeId> results;
  results.reserve(body.results.size());
  for (const FlatValue& result : body.results) {
    results.push_back(graph.Convert(GetComputeType(graph.GetType(values[result.op])), values[result.op]));
  }
  Reducer reducer;  // Importing drops the dead nodes.
  reducer.results = reducer.graph.Import(graph, results);
  return reducer;
}

Reducer RecognizeReducer(Reducer reducer, bool indices_increase, bool init_is_first) {
  for (std::size_t slot = 0; slot < reducer.results.size(); ++slot) {
    if (const std::optional<std::uint64_t> identity = FindIdentity(reducer, slot))
      reducer.identity.push_back(*identity);
  }
  if (reducer.identity.size() == reducer.results.size()) return reducer;
  reducer.identity.clear();
  if (reducer.results.size() != 2) return reducer;
  const Type value_type = reducer.graph.GetType(reducer.results[0]);
  const Type index_type = reducer.graph.GetType(reducer.results[1]);
  if (!IsSigned(index_type) && !IsUnsigned(index_type)) return reducer;
  for (const double sign : {1.0, -1.0}) {
    if (IsArgExtreme(reducer, sign, indices_increase))
      return MakeArgExtremeReducer(value_type, index_type, sign > 0, init_is_first);
  }
  return reducer;
}

Reducer MakeBinaryReducer(Opcode opcode, Type type, int count) {
  Reducer reducer;
  for (int slot = 0; slot < count; ++slot) {
    const NodeId accumulator = reducer.graph.Argument(type, slot);
    reducer.results.push_back(reducer.graph.Op(opcode, accumulator, reducer.graph.Argument(type, count + slot)));
  }
  return RecognizeReducer(std::move(reducer), false);
}

Reducer ConcatenateReducers(const Reducer& first, const Reducer& second) {
  Reducer combined;
  const auto slot_count = static_cast<int>(first.results.size() + second.results.size());
  for (int slot = 0; const Reducer* part : {&first, &second}) {
    std::vector<NodeId> accumulators;
    std::vector<NodeId> inputs;
    for (const NodeId result : part->results) {
      accumulators.push_back(combined.graph.Argument(part->graph.GetType(result), slot));
      inputs.push_back(combined.graph.Argument(part->graph.GetType(result), slot_count + slot++));
    }
    combined.results.append_range(Apply(combined.graph, *part, accumulators, inputs));
    combined.identity.append_range(part->identity);
  }
  return combined;
}

Reducer MakePredicatedReducer(const Reducer& reducer) {
  Reducer conditional{reducer.graph, {}, {}};
  Graph& graph = conditional.graph;
  const int count = static_cast<int>(reducer.results.size());
  const NodeId is_enabled = graph.Argument(Type::kPred, 2 * count);
  for (int slot = 0; slot < count; ++slot) {
    const NodeId result = reducer.results[slot];
    conditional.results.push_back(graph.Select(is_enabled, result, graph.Argument(graph.GetType(result), slot)));
  }
  return conditional;
}

std::vector<NodeId> Apply(Graph& graph, const Reducer& reducer, std::span<const NodeId> accumulators,
                          std::span<const NodeId> inputs) {
  return graph.Import(reducer.graph, reducer.results, [&](const Node& node) {
    if (node.kind != NodeKind::kArgument) return kNoNode;
    return node.payload < accumulators.size() ? accumulators[node.payload] : inputs[node.payload - accumulators.size()];
  });
}

}  // namespace shapejit::codegen

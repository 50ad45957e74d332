// HLO's scan, whose body is a scalar function (inputs, carries) -> (outputs, next carries). The body splits in three:
//
// 1. What depends on no carry is a map before the scan. So `carry + x * x` is a cumulative sum of squares.
// 2. The rest of the next carries is the reducer of a scan stage, which yields the carries after every step.
// 3. The outputs are maps after it. One that needs a carry from before its step reads that result shifted by one.
#include "codegen/lower/scan.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "codegen/lower/data_movement.h"
#include "codegen/lower/reducer.h"

namespace shapejit::codegen {
namespace {

class ScanLowering {
 public:
  ScanLowering(Tensors& tensors, const ir::Module& module, const ir::Instruction& scan, const Values& operands)
      : tensors_(tensors),
        body_(BuildReducer(module, scan.callees[0])),
        inits_(operands.end() - scan.index, operands.end()),
        dims_(tensors.GetDims(operands[0])),
        dimension_(scan.dimensions[0]),
        is_reverse_(scan.is_reverse) {
    for (const auto [number, operand] : std::views::enumerate(operands)) {
      const NodeId argument = body_.graph.Argument(tensors.GetType(operand), static_cast<int>(number));
      if (number < std::ssize(operands) - scan.index) {
        values_[argument] = operand;
      } else {
        carries_.push_back(argument);
      }
    }
  }

  Values Run() {
    const bool is_empty = Product(dims_) == 0;
    if (!is_empty && !carries_.empty()) ScanCarries();
    Values results;
    for (const NodeId output : std::span(body_.results).first(body_.results.size() - carries_.size())) {
      results.push_back(is_empty ? tensors_.Splat(body_.graph.GetType(output), dims_, 0) : LowerNode(output));
    }
    const std::int64_t last = is_reverse_ ? 0 : dims_[dimension_] - 1;
    for (const auto [slot, init] : std::views::enumerate(inits_)) {
      results.push_back(
          is_empty ? init : Reshape(tensors_, SliceSteps(scanned_[slot], last, last + 1), tensors_.GetDims(init)));
    }
    return results;
  }

 private:
  std::span<const NodeId> GetNextCarries() const { return std::span(body_.results).last(carries_.size()); }

  // The nodes that satisfy `is_leaf`, and that `roots` reach without passing another that does. In increasing order.
  std::vector<NodeId> FindLeaves(std::span<const NodeId> roots, const std::function<bool(NodeId)>& is_leaf) const {
    std::vector<NodeId> leaves;
    std::vector<bool> is_reached(body_.graph.nodes().size());
    for (const NodeId root : roots) is_reached[root] = true;
    for (NodeId id = std::ranges::max(roots); id >= 0; --id) {
      if (!is_reached[id]) continue;
      if (is_leaf(id)) {
        leaves.push_back(id);
        continue;
      }
      for (const NodeId arg : body_.graph[id].args) {
        if (arg != kNoNode) is_reached[arg] = true;
      }
    }
    std::ranges::reverse(leaves);
    return leaves;
  }

  // `roots` as a function whose argument i is the node `arguments[i]`.
  Reducer ExtractFunction(std::span<const NodeId> roots, std::span<const NodeId> arguments) const {
    Graph graph;
    std::vector<NodeId> substitutes(body_.graph.nodes().size(), kNoNode);
    for (const auto [number, id] : std::views::enumerate(arguments)) {
      substitutes[id] = graph.Argument(body_.graph.GetType(id), static_cast<int>(number));
    }
    const std::vector<NodeId> results = graph.ImportWithSubstitutes(body_.graph, roots, std::move(substitutes));
    Reducer function;  // Without the nodes that only the arguments needed.
    function.results = function.graph.Import(graph, results);
    return function;
  }

  // The value of a node of the body at every step.
  Value LowerNode(NodeId id) {
    if (const auto known = values_.find(id); known != values_.end()) return known->second;
    if (const auto carry = std::ranges::find(carries_, id); carry != carries_.end()) {
      return values_[id] = ShiftCarries(carry - carries_.begin());
    }
    const std::vector<NodeId> leaves = FindLeaves({&id, 1}, [&](NodeId other) {
      return values_.contains(other) || body_.graph[other].kind == NodeKind::kArgument;
    });
    Values operands;
    for (const NodeId leaf : leaves) operands.push_back(LowerNode(leaf));
    if (operands.empty()) operands.push_back(MakeUnusedInput());
    const Reducer function = ExtractFunction({&id, 1}, leaves);
    int cost = 0;
    for (const Node& node : function.graph.nodes())
      cost += node.args[0] == kNoNode ? 0 : node.kind == NodeKind::kOp ? GetOpCost(node.opcode) : 1;
    return values_[id] = tensors_.Map(
               body_.graph.GetType(id), operands, cost,
               [function](Graph& graph, std::span<const NodeId> x) { return Apply(graph, function, x, {})[0]; });
  }

  // Supplies the dimensions of a map or scan that reads no input.
  Value MakeUnusedInput() { return tensors_.Splat(Type::kS32, dims_, 0); }

  Value SliceSteps(Value x, std::int64_t start, std::int64_t limit) {
    std::vector<ir::SliceDim> slice;
    for (const std::int64_t extent : dims_) slice.push_back({0, extent, 1});
    slice[dimension_] = {start, limit, 1};
    return Slice(tensors_, x, slice);
  }

  // The carry in `slot` before every step.
  Value ShiftCarries(std::size_t slot) {
    Dims one_step = dims_;
    const std::int64_t length = std::exchange(one_step[dimension_], 1);
    const Value init = Reshape(tensors_, inits_[slot], one_step);
    const Value rest = is_reverse_ ? SliceSteps(scanned_[slot], 1, length) : SliceSteps(scanned_[slot], 0, length - 1);
    return Concatenate(tensors_, is_reverse_ ? Values{rest, init} : Values{init, rest}, dimension_);
  }

  // If each next carry is a commutative op on its own carry and a carry-independent node, returns those nodes.
  // Unlike the leaves of the whole body, they are in the order of the carries, and may repeat or be constants.
  std::vector<NodeId> MatchBinaryOperands(const std::vector<bool>& depends_on_carry) const {
    std::vector<NodeId> operands;
    for (const auto [carry, next] : std::views::zip(carries_, GetNextCarries())) {
      const Node& node = body_.graph[next];
      if (node.kind != NodeKind::kOp || !IsCommutative(node.opcode) || !std::ranges::contains(node.args, carry))
        return {};
      operands.push_back(node.args[node.args[0] == carry ? 1 : 0]);
      if (depends_on_carry[operands.back()]) return {};
    }
    return operands;
  }

  // Returns the reducer of the carries, and sets `inputs` to the nodes that it takes after them.
  Reducer BuildCarryReducer(std::vector<NodeId>& inputs) const {
    std::vector<bool> depends_on_carry(body_.graph.nodes().size());
    for (const NodeId carry : carries_) depends_on_carry[carry] = true;
    for (const auto [id, node] : std::views::enumerate(body_.graph.nodes())) {
      for (const NodeId arg : node.args) {
        if (arg != kNoNode && depends_on_carry[arg]) depends_on_carry[id] = true;
      }
    }
    inputs = MatchBinaryOperands(depends_on_carry);
    if (!inputs.empty()) {
      const auto make_binary = [&](NodeId next) {
        return MakeBinaryReducer(body_.graph[next].opcode, body_.graph.GetType(next), 1);
      };
      return *std::ranges::fold_left_first(GetNextCarries() | std::views::transform(make_binary), ConcatenateReducers);
    }
    inputs = FindLeaves(GetNextCarries(),
                        [&](NodeId id) { return !depends_on_carry[id] && !body_.graph.GetConstantBits(id); });
    const auto extract = [&](std::vector<NodeId> first, const std::vector<NodeId>& second) {
      first.append_range(second);
      return ExtractFunction(GetNextCarries(), first);
    };
    const auto get_type = [&](NodeId id) { return body_.graph.GetType(id); };
    if (std::ranges::equal(carries_, inputs, {}, get_type, get_type)) {
      // A reassociable reducer is commutative too, so it may be written with the carries first or last.
      for (const Reducer& candidate : {extract(carries_, inputs), extract(inputs, carries_)}) {
        if (Reducer recognized = RecognizeReducer(candidate, /*indices_increase=*/false); recognized.IsReassociable())
          return recognized;
      }
    }
    return extract(carries_, inputs);
  }

  void ScanCarries() {
    std::vector<NodeId> inputs;
    ReductionSpec spec{std::make_shared<Reducer>(BuildCarryReducer(inputs)), {}, inits_};
    for (const NodeId input : inputs) spec.inputs.push_back(LowerNode(input));
    if (inputs.empty()) spec.inputs.push_back(MakeUnusedInput());
    scanned_ = Scan(tensors_, spec, dimension_, is_reverse_);
    for (const auto [next, value] : std::views::zip(GetNextCarries(), scanned_)) values_.try_emplace(next, value);
  }

  Tensors& tensors_;
  Reducer body_;
  Values inits_;
  Dims dims_;
  std::int64_t dimension_;
  bool is_reverse_;
  std::vector<NodeId> carries_;     // The body's arguments for them.
  Values scanned_;                  // Each carry after every step.
  std::map<NodeId, Value> values_;  // The nodes that have been lowered.
};

}  // namespace

Values LowerScan(Tensors& tensors, const ir::Module& module, const ir::Instruction& scan, const Values& operands) {
  return ScanLowering(tensors, module, scan, operands).Run();
}

}  // namespace shapejit::codegen

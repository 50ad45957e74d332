#include "codegen/kernel/graph.h"

#include <algorithm>
#include <utility>

#include "codegen/kernel/scalar.h"

namespace shapejit::codegen {
namespace {

template <typename T>
std::uint64_t Intern(std::vector<T>& table, const T& value) {
  const auto at = std::ranges::find(table, value);
  if (at != table.end()) return at - table.begin();
  table.push_back(value);
  return table.size() - 1;
}

}  // namespace

std::size_t Graph::NodeHash::operator()(const Node& node) const {
  std::uint64_t hash = node.payload + (static_cast<std::uint64_t>(node.opcode) << 40U) +
                       (static_cast<std::uint64_t>(node.kind) << 48U) + (static_cast<std::uint64_t>(node.type) << 56U);
  for (const NodeId arg : node.args) hash = (hash * 0x9E3779B97F4A7C15) + arg;
  return hash;
}

NodeId Graph::Add(const Node& node) {
  if (node.kind == NodeKind::kOp) {
    if (const NodeId simpler = FoldConstants(node); simpler != kNoNode) return simpler;
  }
  const auto [entry, is_new] = ids_.try_emplace(node, static_cast<NodeId>(nodes_.size()));
  if (is_new) nodes_.push_back(node);
  return entry->second;
}

NodeId Graph::FoldConstants(const Node& node) {
  const auto [a, b, c] = node.args;
  const std::optional<std::uint64_t> known = GetConstantBits(a);
  const Type from = GetType(a);
  switch (node.opcode) {
    case Opcode::kSelect:
      if (known) return *known != 0 ? b : c;
      return b == c ? b : kNoNode;
    case Opcode::kAnd:
    case Opcode::kOr: {
      const std::uint64_t neutral = node.opcode == Opcode::kAnd ? GetAllOnes(from) : 0;
      const std::uint64_t absorbing = neutral ^ GetAllOnes(from);
      if (known == neutral || GetConstantBits(b) == absorbing) return b;
      return GetConstantBits(b) == neutral || known == absorbing || a == b ? a : kNoNode;
    }
    case Opcode::kNot:
      return known ? Constant(from, ~*known) : kNoNode;
    case Opcode::kBitcastConvert:
      if (from == node.type) return a;
      if (known) return Constant(node.type, *known);
      return nodes_[a].Is(Opcode::kBitcastConvert) ? Bitcast(node.type, nodes_[a].args[0]) : kNoNode;
    case Opcode::kConvert:
      if (from == node.type) return a;
      if (known && !IsFloat(from) && !IsFloat(node.type)) return Constant(node.type, ToInteger(from, *known));
      if (known && IsFloat(node.type) && (IsFloat(from) || SizeOf(from) < 8)) {
        return Number(node.type, ir::BitsToDouble(from, *known));
      }
      // Narrowing a half that was only widened is exact.
      if (IsHalf(node.type) && nodes_[a].Is(Opcode::kConvert) && GetType(nodes_[a].args[0]) == node.type) {
        return nodes_[a].args[0];
      }
      return kNoNode;
    default:
      return kNoNode;
  }
}

NodeId Graph::Constant(Type type, std::uint64_t bits) {
  return Add({.type = type, .payload = bits & GetAllOnes(type)});
}

NodeId Graph::Number(Type type, double value) { return Constant(type, ToBits(type, value)); }

NodeId Graph::Argument(Type type, int index) {
  return Add({.kind = NodeKind::kArgument, .type = type, .payload = static_cast<std::uint64_t>(index)});
}

NodeId Graph::IndexValue(Type type, const Affine& index) {
  if (index.IsConstant()) return Constant(type, index.constant);
  return Add({.kind = NodeKind::kIndex, .type = type, .payload = Intern(checks_, BoundsCheck{index, 0})});
}

NodeId Graph::InBounds(const BoundsCheck& check) {
  return Add({.kind = NodeKind::kBoundsCheck, .type = Type::kPred, .payload = Intern(checks_, check)});
}

NodeId Graph::Load(Type type, const Access& access, NodeId computed_offset) {
  return Add({.kind = NodeKind::kLoad,
              .type = type,
              .args = {computed_offset, kNoNode, kNoNode},
              .payload = Intern(accesses_, access)});
}

NodeId Graph::Fma(NodeId a, NodeId b, NodeId c) {
  return Add({.kind = NodeKind::kFma, .type = GetType(a), .args = {a, b, c}});
}

NodeId Graph::Op(Opcode opcode, NodeId a, NodeId b, NodeId c) {
  return Add({NodeKind::kOp, opcode, GetType(c == kNoNode ? a : c), {a, b, c}});
}

NodeId Graph::Compare(Direction direction, NodeId a, NodeId b) {
  return Add({NodeKind::kOp, Opcode::kCompare, Type::kPred, {a, b, kNoNode}, static_cast<std::uint64_t>(direction)});
}

NodeId Graph::Convert(Type type, NodeId a) {
  return Add({NodeKind::kOp, Opcode::kConvert, type, {a, kNoNode, kNoNode}});
}

NodeId Graph::Bitcast(Type type, NodeId a) {
  return Add({NodeKind::kOp, Opcode::kBitcastConvert, type, {a, kNoNode, kNoNode}});
}

std::optional<std::uint64_t> Graph::GetConstantBits(NodeId id) const {
  if (id == kNoNode || nodes_[id].kind != NodeKind::kConstant) return std::nullopt;
  return nodes_[id].payload;
}

std::vector<bool> Graph::FindLiveNodes(std::span<const NodeId> roots) const {
  std::vector<bool> needed(nodes_.size());
  for (const NodeId root : roots) needed[root] = true;
  for (auto id = static_cast<NodeId>(nodes_.size()) - 1; id >= 0; --id) {
    if (!needed[id]) continue;
    for (const NodeId arg : nodes_[id].args) {
      if (arg != kNoNode) needed[arg] = true;
    }
  }
  return needed;
}

std::vector<NodeId> Graph::Import(const Graph& source, std::span<const NodeId> roots, const Rewrite& rewrite) {
  return ImportWithSubstitutes(source, roots, {}, rewrite);
}

std::vector<NodeId> Graph::ImportWithSubstitutes(const Graph& source, std::span<const NodeId> roots,
                                                 std::vector<NodeId> substitutes, const Rewrite& rewrite) {
  const std::vector<bool> needed = source.FindLiveNodes(roots);
  std::vector<NodeId> copies = std::move(substitutes);
  copies.resize(needed.size(), kNoNode);
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id] || copies[id] != kNoNode) continue;
    Node node = source.nodes_[id];
    for (NodeId& arg : node.args) {
      if (arg != kNoNode) arg = copies[arg];
    }
    if (rewrite) copies[id] = rewrite(node);
    if (copies[id] != kNoNode) continue;
    if (node.kind == NodeKind::kLoad) node.payload = Intern(accesses_, source.access(node));
    if (node.kind == NodeKind::kIndex || node.kind == NodeKind::kBoundsCheck) {
      node.payload = Intern(checks_, source.bounds_check(node));
    }
    copies[id] = Add(node);
  }
  std::vector<NodeId> result;
  result.reserve(roots.size());
  for (const NodeId root : roots) result.push_back(copies[root]);
  return result;
}

}  // namespace shapejit::codegen

#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "codegen/kernel/affine.h"
#include "codegen/kernel/opcode.h"
#include "ir/module.h"

namespace shapejit::codegen {

using ir::Direction;

using NodeId = std::int32_t;
constexpr NodeId kNoNode = -1;

// Which element of a buffer is read or written.
struct Access {
  int buffer = 0;
  Affine offset;  // In elements.
  // Where one of these fails a load must not touch memory, and may return any value. Stores have none.
  std::vector<BoundsCheck> guards;
  // The same element by the buffer's dimensions, for the planner. Empty in a finished kernel, and for a reshaped view.
  Index index;

  bool operator==(const Access&) const = default;
};

enum class NodeKind : std::uint8_t {
  kConstant,     // `payload` has the bits, zero-extended. pred is 0 or 1.
  kArgument,     // In a reducer, parameter `payload`. In a stage, that result of its reduction.
  kIndex,        // The value of Graph::index(node), as s32 (wrapping) or s64.
  kBoundsCheck,  // Whether Graph::bounds_check(node) holds.
  kLoad,         // Graph::access(node). If there is an argument, that s64 is added to the offset.
  kFma,          // args[0] * args[1] + args[2], rounded once. No other multiply and add may fuse.
  kOp,           // `opcode` on the arguments. For kCompare, `payload` is the Direction.
};

struct Node {
  NodeKind kind = NodeKind::kConstant;
  Opcode opcode{};  // Only for kOp.
  Type type = Type::kPred;
  std::array<NodeId, 3> args{kNoNode, kNoNode, kNoNode};
  std::uint64_t payload = 0;

  bool Is(Opcode op) const { return kind == NodeKind::kOp && opcode == op; }
  bool operator==(const Node&) const = default;
};

// Scalar expressions in SSA form, with equal nodes shared and arguments before their users.
//
// Lowering restricts the ops of opcode.h further, so that the back ends need fewer cases:
// - f16 and bf16 are only loaded, selected, bit-cast, and converted to and from f32.
// - pred is only loaded (any nonzero byte is true), selected, converted to a number, and used in and, or, xor and not.
// - Floats convert to integers of 32 and 64 bits only. That saturates, and NaN becomes 0.
// - An integer divide or remainder never sees zero or overflows, and a shift count is below the width.
// - compare has the partial order, and fma is a kFma node.
// - maximum and minimum propagate NaN. Integers wrap.
class Graph {
 public:
  NodeId Constant(Type type, std::uint64_t bits);
  NodeId Number(Type type, double value);
  NodeId Argument(Type type, int index);
  NodeId IndexValue(Type type, const Affine& index);
  NodeId InBounds(const BoundsCheck& check);
  NodeId Load(Type type, const Access& access, NodeId computed_offset = kNoNode);
  NodeId Fma(NodeId a, NodeId b, NodeId c);
  // For the ops whose result has the type of their last argument.
  NodeId Op(Opcode opcode, NodeId a, NodeId b = kNoNode, NodeId c = kNoNode);
  NodeId Compare(Direction direction, NodeId a, NodeId b);
  NodeId Convert(Type type, NodeId a);
  NodeId Bitcast(Type type, NodeId a);
  NodeId Select(NodeId condition, NodeId if_true, NodeId if_false) {
    return Op(Opcode::kSelect, condition, if_true, if_false);
  }

  // Given a node of the source graph, with its arguments already replaced, returns its replacement, or kNoNode to copy
  // it.
  using Rewrite = std::function<NodeId(const Node&)>;
  // Copies the nodes that `roots` need from another graph, and returns the copies of the roots.
  std::vector<NodeId> Import(const Graph& source, std::span<const NodeId> roots, const Rewrite& rewrite = {});
  // The same, where each `substitutes[id]` other than kNoNode is a node of this graph that stands for that of `source`.
  std::vector<NodeId> ImportWithSubstitutes(const Graph& source, std::span<const NodeId> roots,
                                            std::vector<NodeId> substitutes, const Rewrite& rewrite = {});
  // Returns, for each node, whether `roots` need it.
  std::vector<bool> FindLiveNodes(std::span<const NodeId> roots) const;

  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  Type GetType(NodeId id) const { return nodes_[id].type; }
  std::optional<std::uint64_t> GetConstantBits(NodeId id) const;

  const std::vector<Access>& accesses() const { return accesses_; }
  const Access& access(const Node& node) const { return accesses_[node.payload]; }
  const BoundsCheck& bounds_check(const Node& node) const { return checks_[node.payload]; }
  const Affine& index(const Node& node) const { return checks_[node.payload].index; }

 private:
  struct NodeHash {
    std::size_t operator()(const Node& node) const;
  };

  NodeId Add(const Node& node);
  NodeId FoldConstants(const Node& node);

  std::vector<Node> nodes_;
  std::vector<Access> accesses_;
  std::vector<BoundsCheck> checks_;
  std::unordered_map<Node, NodeId, NodeHash> ids_;
};

}  // namespace shapejit::codegen

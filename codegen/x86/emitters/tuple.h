#pragma once

#include <span>
#include <vector>

#include "codegen/kernel/graph.h"
#include "codegen/x86/vector/vector_builder.h"

namespace shapejit::codegen::x86 {

// One vector for each slot of a reducer, or for each root of a graph.
using Tuple = std::vector<Vec>;

// Emits an arithmetic `node`. `values` holds the results of its graph's earlier nodes.
inline Vec EmitGraphNode(VectorBuilder& builder, const Node& node, const std::vector<Vec>& values) {
  const auto arg = [&](int i) { return node.args[i] == kNoNode ? Vec() : values[node.args[i]]; };
  return builder.EmitNode(node, arg(0), arg(1), arg(2));
}

inline Tuple GatherValues(std::span<const NodeId> roots, const std::vector<Vec>& values) {
  Tuple tuple;
  tuple.reserve(roots.size());
  for (const NodeId root : roots) tuple.push_back(values[root]);
  return tuple;
}

}  // namespace shapejit::codegen::x86

#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "codegen/kernel/graph.h"

// Scalar values and ops as CUDA source, in terms of templates/scalar.cuh.
namespace shapejit::codegen::cuda {

std::string PrintConstant(Type type, std::uint64_t bits);

// A kOp or kFma node of `graph`, given the names of its arguments.
std::string PrintOp(const Graph& graph, const Node& node, std::span<const std::string> arguments);

}  // namespace shapejit::codegen::cuda

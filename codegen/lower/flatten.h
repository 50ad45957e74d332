#pragma once

#include <vector>

#include "ir/module.h"

namespace shapejit::codegen {

struct FlatValue {
  int op = 0;
  int result = 0;  // Which array, of an op that returns a tuple.
  auto operator<=>(const FlatValue&) const = default;
};

struct FlatOp {
  const ir::Instruction* instruction = nullptr;  // Null for a parameter.
  const ir::Computation* computation = nullptr;  // Where the instruction's operands were declared.
  std::vector<FlatValue> operands;
  int use_count = 0;  // By live ops and results. 0: dead.

  const Shape& GetOperandShape(std::size_t i) const {
    return computation->instructions[instruction->operands[i]].shape;
  }
};

// A computation with its calls inlined, its tuples and copies removed, and common subexpressions eliminated.
struct FlatProgram {
  std::vector<FlatOp> ops;  // The flattened parameters come first.
  std::vector<Shape> parameters;
  std::vector<FlatValue> results;
};

FlatProgram Flatten(const ir::Module& module, int computation);

}  // namespace shapejit::codegen

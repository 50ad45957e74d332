#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "ir/module.h"

namespace shapejit::ir {

// Builds a module one instruction at a time, verifying each and enforcing the limits. The parser and Builder both use
// it, so every Module has these invariants:
//
// - Every shape agrees with shape inference.
// - The operands of an elementwise op have equal dimensions: a scalar given to select or clamp is broadcast first.
// - Reducers, selects and scatters hold only scalars, and use only elementwise ops, constants, tuples and calls, and
//   data movement that is the identity on a scalar.
// - A scan's body is the same scalar function at every index of its arrays.
class ModuleBuilder {
 public:
  // These add to the open computation and return the instruction's index. They stay usable after a throw.
  int AppendDeclared(Instruction&& instruction);  // Its shape must be the inferred one, apart from layout.
  int AppendInferred(Instruction&& instruction);  // Its shape is replaced by the inferred one.

  // Verifies an instruction, and returns the shape that it would have in the open computation.
  Shape InferResultShape(const Instruction& instruction) const;

  // Suspends the open computation until the next CloseComputation, and opens an empty one.
  void OpenNestedComputation();
  // Ends the open computation, and returns its index.
  int CloseComputation(std::string name, int root);
  // Copies in the computations of another module, and returns the index of its entry.
  int Import(const Module& other);
  // The caller's buffers get the layouts of the entry's parameters and root.
  Module Finish(std::string name, int entry) &&;

  const std::vector<Instruction>& open_instructions() const { return open_.instructions; }
  const Computation& computation(int index) const { return module_.computations[index]; }

 private:
  struct InstructionId {
    int computation = -1;  // -1: none.
    int instruction = -1;
  };

  // What a caller needs to know about a computation, so that no check walks the call graph.
  struct Summary {
    std::int64_t expanded_size = 0;
    int call_depth = 0;
    // The first instructions, here or in a callee, that a reducer and a scan's body may not hold.
    InstructionId first_array_op;
    InstructionId first_index_dependent_op;
  };

  void CheckScalarBodies(const Instruction& instruction) const;
  std::int64_t CountExpandedInstructions(const Instruction& instruction) const;
  int AddComputation(Computation computation);
  void BroadcastScalarOperands(Instruction& instruction);
  int AppendVerified(Instruction&& instruction);

  Module module_;
  std::vector<Summary> summaries_;
  Computation open_;
  std::int64_t open_expanded_size_ = 0;
  std::vector<std::pair<Computation, std::int64_t>> suspended_;  // With their expanded sizes.
  std::int64_t instruction_count_ = 0;
};

}  // namespace shapejit::ir

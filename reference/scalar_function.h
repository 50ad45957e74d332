#pragma once

#include <array>
#include <vector>

#include "ir/module.h"
#include "reference/scalar.h"

namespace shapejit::reference {

// A computation on scalars, such as a reducer, prepared to be called once for each element. Only convert and
// reduce-precision round inside it, so that accumulators stay wide.
class ScalarFunction {
 public:
  ScalarFunction(const ir::Module& module, int computation);

  Scalar& argument(std::size_t i) { return slots_[i]; }
  void Call();
  const Scalar& result(std::size_t i) const { return slots_[results_[i]]; }

  // Whether result `i` of this reducer is the float product of its own accumulator and input, which no other step
  // reads.
  bool IsFloatProduct(std::size_t i) const;
  // Whether `result` is the float product of `argument` and another value.
  bool IsMultipleOfArgument(std::size_t result, std::size_t argument) const;
  bool is_approximate() const { return is_approximate_; }

 private:
  using Slots = std::vector<int>;  // Those of a scalar, or of a flattened tuple of them.

  struct Step {
    const ir::Instruction* op;
    Type operand_type;
    std::array<int, 3> operands;
    int result;
  };

  Slots Inline(const ir::Computation& computation, const std::vector<Slots>& arguments);
  int AddSlot(const Scalar& value = {});

  const ir::Module& module_;
  std::vector<Scalar> slots_;
  std::vector<Step> steps_;
  Slots results_;
  bool is_approximate_ = false;
};

}  // namespace shapejit::reference

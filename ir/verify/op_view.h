#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "ir/module.h"

namespace shapejit::ir {

// An instruction with its operands and callees looked up, and the checks that many opcodes share.
// The checks throw; `description` names the invalid value in the message.
class OpView {
 public:
  OpView(const Module& module, const Computation& computation, const Instruction& instruction)
      : module_(module), computation_(computation), instruction_(instruction) {}

  const Instruction* operator->() const { return &instruction_; }
  int size() const { return static_cast<int>(instruction_.operands.size()); }
  const Shape& operator[](int i) const { return GetOperand(i).shape; }
  const Computation& GetCallee(int i) const { return module_.computations[instruction_.callees[i]]; }

  // "operand 'x' is f32[4]"
  std::string DescribeOperand(int i) const;

  void ExpectAtLeast(int operand_count) const;
  void ExpectSameType(int i, int j) const;
  void ExpectSameDims(int i, int j) const;
  void ExpectShape(int i, const Shape& shape, std::string_view description) const;
  // `description` has `count` entries, which must be the rank of operand `i`.
  void ExpectRank(int i, std::size_t count, std::string_view description) const;
  // Checks the callee's parameters, and returns its result.
  const Shape& ExpectParameters(int callee, const std::vector<const Shape*>& shapes) const;

 private:
  const Instruction& GetOperand(int i) const { return computation_.instructions[instruction_.operands[i]]; }

  const Module& module_;
  const Computation& computation_;
  const Instruction& instruction_;
};

// Each of `dimensions` is a dimension of `shape`, and none is repeated. Returns them as a bit mask.
std::uint64_t CheckDimensions(const Dims& dimensions, const Shape& shape, std::string_view description);
void CheckAtLeast(std::int64_t value, std::int64_t lowest, std::string_view description);

// Wide enough for sums and products of any two 64-bit numbers.
using WideInt = __int128;
// Returns `value`. Throws if its magnitude exceeds kMaxElements.
std::int64_t CheckExtent(WideInt value, std::string_view description);

}  // namespace shapejit::ir

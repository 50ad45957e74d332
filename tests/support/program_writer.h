#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "shapejit/builder.h"
#include "tests/support/random_generator.h"
#include "tests/support/random_program.h"

namespace shapejit::test {

// An op, and what is known of its elements. With that, steps choose ops that have a unique correct result.
struct Value {
  Op op;
  // Every finite float is an integer of at most this magnitude. Infinite: any float. Unused for other types.
  double bound = INFINITY;
  // False once the semantics leave the sign of a zero or the bits of a NaN unspecified.
  bool has_known_bits = false;

  Type type() const { return op.shape().type(); }
  Dims dims() const { return op.shape().dims(); }
  int rank() const { return op.shape().rank(); }
  std::int64_t element_count() const { return op.shape().ElementCount(); }
  // Returns the value of `moved`, a data movement op on the elements of this value, or of this value and `other`.
  Value WithMovedElements(Op moved) const { return {moved, bound, has_known_bits}; }
  Value WithMovedElements(Op moved, const Value& other) const {
    return {moved, std::fmax(bound, other.bound), has_known_bits && other.has_known_bits};
  }
};

// Returns the magnitude up to which the float `type` represents every integer.
double GetExactIntegerLimit(Type type);

// Builds a random program. Each step takes one of its values as an operand, and adds new values.
class ProgramWriter {
 public:
  ProgramWriter(std::uint64_t seed, std::int64_t max_elements);

  RandomGenerator& random() { return random_; }
  Builder& builder() { return builder_; }
  std::int64_t max_elements() const { return max_elements_; }

  Type PickType();
  Dims PickDims();
  Shape PickLayout(Type type, const Dims& dims);

  // Returns an earlier value, usually the newest, and marks it as used.
  Value TakeValue();
  // Returns a value of `type` and `dims`: an earlier one, a broadcast, a constant, an iota or a new parameter.
  Value PickOperand(Type type, const Dims& dims);
  Value AddRandomParameter(Type type, const Dims& dims);
  // Adds an array of integers from -1 to `max_index` + 1, with a few far outside that range.
  Op AddIndices(Type type, const Dims& dims, std::int64_t max_index);

  Value ConvertValue(const Value& x, Type type);
  Value ConvertToFloat(const Value& x) { return IsFloat(x.type()) ? x : ConvertValue(x, Type::kF32); }
  // Maps the floats of `x` to integers of magnitude at most `bound`, which is at least 1.
  Value LimitMagnitude(const Value& x, double bound);

  void AddValue(const Value& x);
  // For a result that a kernel may hold in more precision than its type has. Nothing is computed from it.
  void AddUnroundedResult(Op x);
  // The same for a result that may have rounding errors.
  void AddApproximateResult(Op x);

  RandomProgram BuildProgram(bool strided);

 private:
  struct Data {
    Literal literal;
    double bound;
  };

  Data GenerateData(const Shape& shape);
  Op AddParameter(const Literal& literal);
  Dims PickStrides(Literal& input);

  RandomGenerator random_;
  std::int64_t max_elements_;
  Builder builder_;
  std::vector<Value> values_;
  std::vector<bool> is_used_;
  std::vector<Op> results_;
  std::vector<Literal> inputs_;
  bool exact_ = true;
};

void AddElementwise(ProgramWriter& writer, const Value& x);
// Adds a binary op on `x` and `y`, which have the same shape.
void AddBinary(ProgramWriter& writer, Value x, Value y);
void AddDataMovement(ProgramWriter& writer, const Value& x);
void AddReduce(ProgramWriter& writer, const Value& x);
void AddReduceWindow(ProgramWriter& writer, const Value& x);
void AddScan(ProgramWriter& writer, const Value& x);
void AddSelectAndScatter(ProgramWriter& writer, const Value& x);
void AddBatchNorm(ProgramWriter& writer, const Value& x);

}  // namespace shapejit::test

#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "codegen/kernel/kernel.h"
#include "ir/dims.h"
#include "ir/module.h"

// Between HLO and kernels, a program is a list of tensors, each with a generator that builds its element at any
// index. Fusion is one generator calling another in the same stage.
namespace shapejit::codegen {

struct Value {
  int tensor = 0;
  int slot = 0;  // Which accumulator, of a reduction that has several.
  auto operator<=>(const Value&) const = default;
};

struct Division {
  Affine quotient;
  Affine remainder;
};

// The stage in which a generator builds nodes.
class StageBuilder {
 public:
  virtual ~StageBuilder() = default;

  virtual Graph& graph() = 0;
  // Returns the element of `value` at `index`. Out of bounds, it is unspecified and accesses no memory.
  virtual NodeId At(Value value, const Index& index) = 0;
  // The element at `index`, which lies within `limits`, offset by `starts`: s64 nodes, or kNoNode for zero. The sum
  // must lie inside the tensor.
  virtual NodeId AtComputed(Value value, const Index& index, const Dims& limits, const std::vector<NodeId>& starts) = 0;
  // The element with this row-major number.
  virtual NodeId AtFlat(Value value, const Affine& number) = 0;

  // Splits one of the stage's axes if that makes both parts affine. With `ragged`, even one that the divisor does not
  // divide.
  virtual std::optional<Division> Divide(const Affine& index, std::int64_t divisor, bool ragged) = 0;

  // The generator of a reduction adds its axes, builds its inputs, and then calls Finish.
  virtual Affine AddReductionAxis(std::int64_t extent) = 0;
  // Makes the stage scan along the axis that iterates over `index[dim]`. False unless one axis does, in order, from the
  // start.
  virtual bool ScanAlong(const Index& index, std::size_t dim, std::int64_t extent, bool reverse) = 0;
  virtual NodeId Finish(Reduction reduction) = 0;
};

// Returns kNoNode if it cannot build the element at that index. It always can at the identity index of its own stage.
using ElementGenerator = std::function<NodeId(StageBuilder&, const Index&)>;

struct Use {
  static constexpr std::int64_t kSameIndex = 0;
  Value value;
  std::int64_t reads = kSameIndex;  // Otherwise, at another index, about how often each element is read.
};

struct Tensor {
  enum class Kind : std::uint8_t { kGenerated, kReduction, kParameter, kConstant, kConcatenation };
  // High enough that a reduction is materialized instead of being computed twice.
  static constexpr int kReductionCost = 16;

  Kind kind = Kind::kGenerated;
  std::vector<Type> types;  // By slot.
  Dims dims;
  Dims order;  // The minor-to-major layout that is cheapest to produce. Empty: no preference.
  std::vector<Use> uses;
  int cost = 0;
  ElementGenerator generator;

  bool is_materialized = false;        // Never fused into a user.
  bool has_computed_reads = false;     // A user reads it through AtComputed.
  bool is_widening = false;            // It converts its one use from f16 or bf16 to f32.
  std::int64_t number = 0;             // Of a kParameter.
  std::int64_t concatenation_dim = 0;  // Along which a kConcatenation joins its `uses`.
  Literal literal;                     // A constant's elements.
  std::int64_t iota_dim = -1;          // The dimension of an iota: elements increase along it and vary along no other.
  std::optional<double> splat;         // The value of every element, if known.
  const ir::Instruction* source = nullptr;
};

// Each tensor's operands come before it.
class Tensors {
 public:
  Value Add(Tensor tensor);
  // Adds a kGenerated tensor with one slot.
  Value Define(Type type, Dims dims, Dims order, std::vector<Use> uses, int cost, ElementGenerator generator);

  // The same function of every element. Operands of rank 0 are broadcast.
  using ElementFunction = std::function<NodeId(Graph&, std::span<const NodeId>)>;
  Value Map(Type type, std::vector<Value> operands, int cost, ElementFunction function);
  Value Splat(Type type, Dims dims, std::uint64_t bits);
  // Exact, or a rounding from f32 to a half.
  Value Convert(Value value, Type type);
  Value Widen(Value value);
  // Returns the argument of the Widen call that returned `value`.
  Value GetUnwidened(Value value) const { return (*this)[value].is_widening ? (*this)[value].uses[0].value : value; }

  Tensor& operator[](Value value) { return tensors_[value.tensor]; }
  const Tensor& operator[](Value value) const { return tensors_[value.tensor]; }
  Type GetType(Value value) const { return tensors_[value.tensor].types[value.slot]; }
  Dims GetDims(Value value) const { return tensors_[value.tensor].dims; }
  Dims GetOrder(Value value) const { return tensors_[value.tensor].order; }
  const std::vector<Tensor>& all() const { return tensors_; }

  // Labels the tensors that are added from now on.
  void set_source(const ir::Instruction* source) { source_ = source; }

 private:
  std::vector<Tensor> tensors_;
  const ir::Instruction* source_ = nullptr;
};

// Returns `order` without the dimensions in `dropped`, with the others renumbered.
Dims DropDimsFromOrder(const Dims& order, const Dims& dropped);

}  // namespace shapejit::codegen

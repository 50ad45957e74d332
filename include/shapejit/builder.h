#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "shapejit/export.h"
#include "shapejit/literal.h"
#include "shapejit/module.h"
#include "shapejit/shape.h"

namespace shapejit {

namespace ir {
struct Instruction;
enum class Opcode : std::uint8_t;
}  // namespace ir

class Builder;

// The result of one op. It is valid while its builder lives.
class SHAPEJIT_EXPORT Op {
 public:
  Op() = default;
  Builder& builder() const;
  Shape shape() const;

 private:
  friend class Builder;
  Op(Builder* builder, int index) : builder_(builder), index_(index) {}

  Builder* builder_ = nullptr;
  int index_ = 0;
};

// An op, or a number that becomes a scalar of the type that the other operands have. An integer type must hold it.
// A long double holds every s64 and u64, so no integer is rounded on the way.
class Operand {
 public:
  Operand(Op op) : value_(op) {}                   // NOLINT(google-explicit-constructor)
  Operand(long double number) : value_(number) {}  // NOLINT(google-explicit-constructor)

 private:
  friend class Builder;
  std::variant<Op, long double> value_;
};

// A function of two scalars, for reducing, selecting and scattering. Pass one of the named ones, a lambda, or a module
// from another builder. A reducer of several inputs needs the module: it takes all accumulators, then all elements.
class SHAPEJIT_EXPORT Combiner {
 public:
  using Body = std::function<Op(Builder&, Op, Op)>;

  template <std::invocable<Builder&, Op, Op> Lambda>
  Combiner(Lambda body) : value_(Body(std::move(body))) {}  // NOLINT(google-explicit-constructor)
  Combiner(Module module) : value_(std::move(module)) {}    // NOLINT(google-explicit-constructor)

  static Combiner Add();
  static Combiner Mul();
  static Combiner Max();
  static Combiner Min();
  static Combiner And();
  static Combiner Or();
  static Combiner Xor();
  // As selects, these choose a window's first maximum and first minimum.
  static Combiner Ge();
  static Combiner Le();

 private:
  friend class Builder;
  std::variant<Body, Module> value_;
};

enum class Padding : std::uint8_t {
  kValid,  // None.
  kSame,   // The minimum that yields one window for each stride of the input. An odd element goes at the end.
};

// Low and high padding for each dimension. Negative padding crops.
using ExplicitPadding = std::vector<std::pair<std::int64_t, std::int64_t>>;

// Each list has one entry for each dimension. Empty strides and dilations mean ones.
struct WindowSpec {
  Dims size = {};
  Dims strides = {};
  std::variant<Padding, ExplicitPadding> padding = Padding::kValid;
  Dims base_dilations = {};
  Dims window_dilations = {};
};

// The fields mean what they do in XLA.
struct GatherSpec {
  Dims offset_dims = {};
  Dims collapsed_slice_dims = {};
  Dims start_index_map = {};
  Dims operand_batching_dims = {};
  Dims start_indices_batching_dims = {};
  std::int64_t index_vector_dim = 0;
  Dims slice_sizes = {};
};

// Builds a module op by op. Each op is checked as it is added: an invalid op throws from its own call, and leaves
// the builder usable.
//
//   Builder b("max_pool");
//   Op x = b.Parameter(Shape(Type::kF32, {8, 56, 56, 64}));
//   Op pooled = b.ReduceWindow(x, -INFINITY, Combiner::Max(), {.size = {1, 2, 2, 1}, .strides = {1, 2, 2, 1}});
//   Module module = b.Build(pooled * 0.5);
class SHAPEJIT_EXPORT Builder {
 public:
  explicit Builder(std::string name = "main");
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  // The builder remains usable. `result` specifies the layouts of the caller's result buffers.
  Module Build(Op root) const;
  Module Build(Op root, const Shape& result) const;

  // Parameters are numbered in the order of these calls. The shape's layout is that of the caller's buffer.
  Op Parameter(Shape shape, std::string name = "");
  Op Constant(const Literal& literal);  // Copies the elements.
  Op Constant(Type type, long double value);
  Op Iota(Shape shape, std::int64_t dimension);

  // Elementwise, one operand.
  Op Abs(Op x);
  Op Acos(Op x);
  Op Acosh(Op x);
  Op Asin(Op x);
  Op Asinh(Op x);
  Op Atanh(Op x);
  Op Cbrt(Op x);
  Op Ceil(Op x);
  Op Clz(Op x);
  Op Cos(Op x);
  Op Cosh(Op x);
  Op Erf(Op x);
  Op Exp(Op x);
  Op Exp2(Op x);
  Op Expm1(Op x);
  Op Floor(Op x);
  Op IsFinite(Op x);
  Op Log(Op x);
  Op Log1p(Op x);
  Op Log2(Op x);
  Op Logistic(Op x);
  Op Neg(Op x);
  Op Not(Op x);
  Op Popcnt(Op x);
  Op RoundAway(Op x);
  Op RoundEven(Op x);
  Op Rsqrt(Op x);
  Op Sign(Op x);
  Op Sin(Op x);
  Op Sinh(Op x);
  Op Sqrt(Op x);
  Op Tan(Op x);
  Op Tanh(Op x);
  Op Convert(Op x, Type type);
  Op BitcastConvert(Op x, Type type);
  Op ReducePrecision(Op x, int exponent_bits, int mantissa_bits);

  // Elementwise, two operands. Scalars and dimensions of size 1 are broadcast. Other operands of different ranks need
  // `dims`, which lists, for each dimension of the lower-rank operand, the dimension of the other that it matches.
  Op Add(Operand x, Operand y, const Dims& dims = {});
  Op And(Operand x, Operand y, const Dims& dims = {});
  Op Atan2(Operand x, Operand y, const Dims& dims = {});
  Op Div(Operand x, Operand y, const Dims& dims = {});
  Op Max(Operand x, Operand y, const Dims& dims = {});
  Op Min(Operand x, Operand y, const Dims& dims = {});
  Op Mul(Operand x, Operand y, const Dims& dims = {});
  Op MulHi(Operand x, Operand y, const Dims& dims = {});  // The high half of the double-width product.
  Op Or(Operand x, Operand y, const Dims& dims = {});
  Op Pow(Operand x, Operand y, const Dims& dims = {});
  Op Rem(Operand x, Operand y, const Dims& dims = {});
  Op ShiftLeft(Operand x, Operand y, const Dims& dims = {});
  Op ShiftRightArithmetic(Operand x, Operand y, const Dims& dims = {});
  Op ShiftRightLogical(Operand x, Operand y, const Dims& dims = {});
  Op Sub(Operand x, Operand y, const Dims& dims = {});
  Op Xor(Operand x, Operand y, const Dims& dims = {});
  Op Eq(Operand x, Operand y, const Dims& dims = {});
  Op Ne(Operand x, Operand y, const Dims& dims = {});
  Op Lt(Operand x, Operand y, const Dims& dims = {});
  Op Le(Operand x, Operand y, const Dims& dims = {});
  Op Gt(Operand x, Operand y, const Dims& dims = {});
  Op Ge(Operand x, Operand y, const Dims& dims = {});
  // In the total order of floats: -NaN < -inf < -0 < +0 < +inf < +NaN.
  Op EqTotalOrder(Operand x, Operand y, const Dims& dims = {});
  Op NeTotalOrder(Operand x, Operand y, const Dims& dims = {});
  Op LtTotalOrder(Operand x, Operand y, const Dims& dims = {});
  Op LeTotalOrder(Operand x, Operand y, const Dims& dims = {});
  Op GtTotalOrder(Operand x, Operand y, const Dims& dims = {});
  Op GeTotalOrder(Operand x, Operand y, const Dims& dims = {});
  // In the weak order of floats: -inf < -0 = +0 < +inf < NaN, and all NaNs are equal.
  Op EqWeakOrder(Operand x, Operand y, const Dims& dims = {});
  Op NeWeakOrder(Operand x, Operand y, const Dims& dims = {});
  Op LtWeakOrder(Operand x, Operand y, const Dims& dims = {});
  Op LeWeakOrder(Operand x, Operand y, const Dims& dims = {});
  Op GtWeakOrder(Operand x, Operand y, const Dims& dims = {});
  Op GeWeakOrder(Operand x, Operand y, const Dims& dims = {});

  // Elementwise, three operands. Scalars are broadcast.
  Op Select(Op condition, Operand on_true, Operand on_false);
  Op Clamp(Operand low, Op x, Operand high);
  Op Fma(Operand x, Operand y, Operand z);  // x * y + z, rounded once.

  // Data movement.
  Op Bitcast(Op x, Shape shape);  // Reads the memory of x, in the layout of x.shape().
  // `dims` lists the result's dimension for each of the operand's. Dimensions of size 1 may stretch.
  Op Broadcast(Op x, Dims result_dims, const Dims& dims = {});
  Op Concatenate(const std::vector<Op>& xs, std::int64_t dimension);
  Op Copy(Op x);
  Op Copy(Op x, Dims minor_to_major);
  Op DynamicSlice(Op x, const std::vector<Op>& starts, Dims sizes);
  Op DynamicUpdateSlice(Op x, Op update, const std::vector<Op>& starts);
  Op Gather(Op x, Op indices, const GatherSpec& spec);
  Op Pad(Op x, Operand value, const ExplicitPadding& padding, const Dims& interior = {});
  Op Reshape(Op x, Dims result_dims);
  Op Reverse(Op x, Dims dims);
  Op Slice(Op x, const Dims& starts, const Dims& limits, const Dims& strides = {});
  Op Transpose(Op x, Dims permutation);

  // Reductions. With several inputs the result is a tuple.
  Op Reduce(Op x, Operand init, const Combiner& reducer, Dims dims);
  Op ReduceMany(const std::vector<Op>& xs, const std::vector<Operand>& inits, const Combiner& reducer, Dims dims);
  Op ReduceWindow(Op x, Operand init, const Combiner& reducer, const WindowSpec& window);
  Op ReduceWindowMany(const std::vector<Op>& xs, const std::vector<Operand>& inits, const Combiner& reducer,
                      const WindowSpec& window);
  // `body` takes one slice of each of `xs` along `dimension`, then the carries, which start as `inits`. It returns one
  // slice of each output, then the next carries, and must be elementwise. The result is the outputs, then the carries.
  Op Scan(const std::vector<Op>& xs, const std::vector<Op>& inits, const Module& body, std::int64_t dimension,
          bool is_reverse = false);
  Op SelectAndScatter(Op x, Op source, Operand init, const Combiner& select, const Combiner& scatter,
                      const WindowSpec& window);
  // `epsilon` is rounded to f32 unless x is f64. Returns (normalised, mean, variance).
  Op BatchNormTraining(Op x, Op scale, Op offset, double epsilon, std::int64_t feature_index);
  Op BatchNormInference(Op x, Op scale, Op offset, Op mean, Op variance, double epsilon, std::int64_t feature_index);
  // Returns the gradients of (x, scale, offset).
  Op BatchNormGrad(Op x, Op scale, Op mean, Op variance, Op gradient, double epsilon, std::int64_t feature_index);

  // Structure.
  Op Call(const Module& callee, const std::vector<Op>& arguments);
  Op GetTupleElement(Op tuple, std::int64_t index);
  Op OptimizationBarrier(Op x);
  Op Tuple(const std::vector<Op>& elements);

 private:
  friend class Op;
  struct State;

  int IndexOf(Op op) const;
  Op Append(ir::Instruction&& instruction, const std::vector<Op>& operands);
  Op Unary(ir::Opcode opcode, Op x);
  Op Binary(ir::Instruction&& instruction, Operand x, Operand y, const Dims& dims);
  Op Fold(ir::Instruction&& instruction, std::vector<Op> xs, const std::vector<Operand>& inits,
          const Combiner& reducer);
  Op Resolve(Operand operand, Type type);
  std::pair<Op, Op> Resolve(Operand x, Operand y);
  int Import(const Module& module);
  int Import(const Combiner& combiner, Type type);

  std::unique_ptr<State> state_;
};

inline Op operator-(Op x) { return x.builder().Neg(x); }
inline Op operator+(Op x, Operand y) { return x.builder().Add(x, y); }
inline Op operator+(long double x, Op y) { return y.builder().Add(x, y); }
inline Op operator-(Op x, Operand y) { return x.builder().Sub(x, y); }
inline Op operator-(long double x, Op y) { return y.builder().Sub(x, y); }
inline Op operator*(Op x, Operand y) { return x.builder().Mul(x, y); }
inline Op operator*(long double x, Op y) { return y.builder().Mul(x, y); }
inline Op operator/(Op x, Operand y) { return x.builder().Div(x, y); }
inline Op operator/(long double x, Op y) { return y.builder().Div(x, y); }

}  // namespace shapejit

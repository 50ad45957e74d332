#include <algorithm>
#include <functional>

#include "reference/scalar.h"
#include "tests/support/program_writer.h"
#include "tests/support/reducers.h"

namespace shapejit::test {
namespace {

using B = Builder;

// A reduce or a reduce-window, without its inputs and reducer.
struct ReductionForm {
  double term_count = 1;  // The maximum number of elements that one output reduces.
  std::function<Op(const std::vector<Op>&, const std::vector<Operand>&, const Combiner&)> build;
};

// One accumulator of a reduction: an input and an init value that `reducer` reduces without rounding.
struct Slot {
  Value input;
  Value init;
  Combiner::Body reducer;
  double bound;  // Of the result.
};

Slot PickSlot(ProgramWriter& writer, Value x, double term_count) {
  RandomGenerator& random = writer.random();
  const Type type = x.type();
  Value init = writer.PickOperand(type, {});
  if (random.OneIn(10)) {
    // Selects the last positive element, which detects any change of order.
    return {x, init, [](B& b, Op a, Op e) { return b.Select(b.Gt(e, 0), e, a); }, std::max(x.bound, init.bound)};
  }
  if (random.OneIn(25)) {
    const std::int64_t kept = random.DrawBelow(3);
    return {x, init, [=](B& b, Op a, Op e) { return kept == 0   ? a
                                                    : kept == 1 ? e
                                                                : b.Constant(type, 1); },
            std::max({x.bound, init.bound, 1.0})};
  }
  if (!IsFloat(type) && type != Type::kPred && random.OneIn(6)) {
    return {x, init, [](B&, Op a, Op e) { return a * 3 + e; }, 0};
  }
  auto op = random.Pick({&B::Add, &B::Add, &B::Add, &B::Add, &B::Max, &B::Max, &B::Min, &B::Mul});
  if (!IsFloat(type) && random.OneIn(3)) op = random.Pick({&B::And, &B::Or, &B::Xor});
  if (type != Type::kPred && random.OneIn(12)) op = &B::Sub;
  if (random.OneIn(2)) {
    const double identity = op == &B::Max ? -HUGE_VAL : op == &B::Min ? HUGE_VAL : op == &B::Mul ? 1 : 0;
    init = {writer.builder().Constant(Literal::Scalar(type, identity)), 1};
  }
  double bound = std::max(x.bound, init.bound);
  if (IsFloat(type) && op != &B::Max && op != &B::Min) {
    const double term_bound = op == &B::Mul ? 1 : GetExactIntegerLimit(Type::kF32) / (term_count + 1);
    x = writer.LimitMagnitude(x, term_bound);
    init = writer.LimitMagnitude(init, term_bound);
    bound = op == &B::Mul ? 1 : x.bound * term_count + init.bound;
  }
  const bool swapped = random.OneIn(6);
  return {x, init, [=](B& b, Op a, Op e) { return swapped ? (b.*op)(e, a, {}) : (b.*op)(a, e, {}); }, bound};
}

// Appends `result` to `usable` if later steps may compute with it, and otherwise makes it a result of the program.
void CollectResult(ProgramWriter& writer, const Slot& slot, Op result, std::vector<Value>& usable) {
  const Type type = result.shape().type();
  if (IsFloat(type) && slot.bound < INFINITY && slot.bound > GetExactIntegerLimit(type))
    return writer.AddUnroundedResult(result);
  usable.push_back({result, slot.bound});
}

std::vector<Value> AddArgExtremeReduction(ProgramWriter& writer, const Value& x, const ReductionForm& form) {
  RandomGenerator& random = writer.random();
  B& b = writer.builder();
  const Type index_type = random.Pick({Type::kS32, Type::kS32, Type::kS64, Type::kU32});
  const bool largest = random.OneIn(2);
  const Op indices = x.rank() > 0 && !random.OneIn(4) ? b.Iota(Shape(index_type, x.dims()), random.DrawBelow(x.rank()))
                                                      : writer.PickOperand(index_type, x.dims()).op;
  Value init{b.Constant(Literal::Scalar(x.type(), largest ? -HUGE_VAL : HUGE_VAL)), 0};
  if (random.OneIn(4)) init = writer.PickOperand(x.type(), {});
  const Op init_index = random.OneIn(4) ? writer.PickOperand(index_type, {}).op : b.Constant(index_type, 0);
  const Op both =
      form.build({x.op, indices}, {init.op, init_index}, MakeArgExtremeReducer(x.type(), index_type, largest));
  const Value index{b.GetTupleElement(both, 1)};
  if (random.OneIn(2)) return {index};
  return {index, {b.GetTupleElement(both, 0), std::max(x.bound, init.bound)}};
}

std::vector<Value> AddVariadicReduction(ProgramWriter& writer, const Value& x, const ReductionForm& form) {
  std::vector<Slot> slots{PickSlot(writer, x, form.term_count)};
  for (std::int64_t remaining_count = writer.random().DrawBetween(1, 2); remaining_count > 0; --remaining_count) {
    slots.push_back(PickSlot(writer, writer.PickOperand(writer.PickType(), x.dims()), form.term_count));
  }
  B body("variadic");
  std::vector<Op> inputs;
  std::vector<Operand> inits;
  std::vector<Op> accumulators;
  for (const Slot& slot : slots) {
    inputs.push_back(slot.input.op);
    inits.emplace_back(slot.init.op);
    accumulators.push_back(body.Parameter(Shape(slot.input.type(), {})));
  }
  const Op old_first = accumulators[0];
  for (std::size_t i = 0; i < slots.size(); ++i) {
    accumulators[i] = slots[i].reducer(body, accumulators[i], body.Parameter(accumulators[i].shape()));
  }
  if (!IsFloat(x.type()) && writer.random().OneIn(4)) {  // One accumulator takes another's old value.
    accumulators.back() = body.Convert(old_first, slots.back().input.type());
    slots.back().bound = INFINITY;
  }
  const Op tuple = form.build(inputs, inits, body.Build(body.Tuple(accumulators)));
  std::vector<Value> usable;
  for (int i = 0; const Slot& slot : slots)
    CollectResult(writer, slot, writer.builder().GetTupleElement(tuple, i++), usable);
  return usable;
}

std::vector<Value> AddRandomReduction(ProgramWriter& writer, const Value& x, const ReductionForm& form) {
  RandomGenerator& random = writer.random();
  if (random.OneIn(8)) return AddArgExtremeReduction(writer, x, form);
  if (random.OneIn(8)) return AddVariadicReduction(writer, x, form);
  std::vector<Value> usable;
  if (IsFloat(x.type()) && random.OneIn(30)) {
    // Positive terms, so that the result is far from zero.
    const Op terms = writer.builder().Abs(writer.LimitMagnitude(x, 7).op) + 8;
    writer.AddApproximateResult(form.build({terms}, {-HUGE_VAL}, BuildLogAddExp));
    return usable;
  }
  const Slot slot = PickSlot(writer, x, form.term_count);
  CollectResult(writer, slot, form.build({slot.input.op}, {slot.init.op}, slot.reducer), usable);
  return usable;
}

// `max_taps` bounds the run time of the reference.
WindowSpec PickWindow(RandomGenerator& random, const Dims& dims, std::int64_t max_taps, bool dilates) {
  const Dims ones(dims.size(), 1);
  WindowSpec window{.size = ones, .strides = ones, .base_dilations = ones, .window_dilations = ones};
  ExplicitPadding padding(dims.size());
  std::int64_t remaining_axis_count = random.Pick({1, 1, 2, 2, 3, 8});
  for (const std::int64_t d : random.DrawPermutation(std::ssize(dims))) {
    if (remaining_axis_count-- == 0) break;
    const std::int64_t extent = std::max<std::int64_t>(dims[d], 1);
    std::int64_t& size = window.size[d];
    if (extent <= max_taps && random.OneIn(5)) {  // A cumulative reduction, or a whole axis.
      size = extent;
      padding[d] = random.Pick<ExplicitPadding::value_type>({{size - 1, 0}, {size - 1, 0}, {0, size - 1}, {0, 0}});
      max_taps /= size;
      continue;
    }
    size = random.DrawBetween(1, std::min({max_taps, random.OneIn(8) ? 4 * extent : extent + 1,
                                           random.Pick<std::int64_t>({3, 3, 5, 12, 30, 100})}));
    max_taps /= size;
    window.strides[d] = random.Pick<std::int64_t>({1, 1, 1, 1, 2, 2, 3, size, random.DrawBetween(1, 9)});
    if (dilates && random.OneIn(8)) window.base_dilations[d] = random.DrawBetween(2, 4);
    if (dilates && random.OneIn(100)) window.base_dilations[d] = window.strides[d] = random.DrawBetween(5000, 5001);
    if (dilates && random.OneIn(8)) window.window_dilations[d] = random.DrawBetween(2, 4);
    const std::int64_t span = (size - 1) * window.window_dilations[d];
    const std::int64_t min_padding = dilates ? -std::min<std::int64_t>(2, extent / 2) : 0;
    padding[d] = random.Pick<ExplicitPadding::value_type>(
        {{0, 0},
         {span / 2, span - span / 2},
         {random.DrawBetween(min_padding, size + 1), random.DrawBetween(min_padding, size + 1)}});
  }
  window.padding = padding;
  return window;
}

double CountTaps(const WindowSpec& window) {
  double taps = 1;
  for (const std::int64_t size : window.size) taps *= static_cast<double>(size);
  return taps;
}

std::int64_t ComputeMaxTaps(const ProgramWriter& writer, const Value& x) {
  return std::max<std::int64_t>(4, 32 * writer.max_elements() / std::max<std::int64_t>(x.element_count(), 1));
}

}  // namespace

void AddReduce(ProgramWriter& writer, const Value& x) {
  RandomGenerator& random = writer.random();
  B& b = writer.builder();
  Dims reduced_dims = random.DrawPermutation(x.rank());
  reduced_dims.resize(std::min<std::int64_t>(x.rank(), random.Pick({0, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 8})));
  ReductionForm form{
      .build = [&](auto& xs, auto& inits, auto& reducer) { return b.ReduceMany(xs, inits, reducer, reduced_dims); }};
  Dims kept;
  for (int d = 0; d < x.rank(); ++d) {
    if (std::ranges::count(reduced_dims, d) == 0) kept.push_back(d);
  }
  for (const std::int64_t d : reduced_dims) form.term_count *= static_cast<double>(x.dims()[d]);
  for (const Value& result : AddRandomReduction(writer, x, form)) {
    if (random.OneIn(2)) {
      writer.AddValue(result);
    } else {  // As in a softmax or a norm.
      const Value converted = writer.ConvertValue(result, x.type());
      AddBinary(writer, x, converted.WithMovedElements(b.Broadcast(converted.op, x.dims(), kept)));
    }
  }
}

void AddReduceWindow(ProgramWriter& writer, const Value& x) {
  const WindowSpec window = PickWindow(writer.random(), x.dims(), ComputeMaxTaps(writer, x), true);
  const ReductionForm form{CountTaps(window), [&](auto& xs, auto& inits, auto& reducer) {
                             return writer.builder().ReduceWindowMany(xs, inits, reducer, window);
                           }};
  for (const Value& result : AddRandomReduction(writer, x, form)) writer.AddValue(result);
}

void AddScan(ProgramWriter& writer, const Value& x) {
  if (x.rank() == 0) return;
  RandomGenerator& random = writer.random();
  B& b = writer.builder();
  const std::int64_t dimension = random.DrawBelow(x.rank());
  const auto length = static_cast<double>(x.dims()[dimension]);
  Dims slice_dims = x.dims();
  slice_dims.erase(slice_dims.begin() + dimension);
  std::vector<Slot> slots{PickSlot(writer, x, length)};
  while (random.OneIn(3)) slots.push_back(PickSlot(writer, writer.PickOperand(writer.PickType(), x.dims()), length));

  B body("step");
  std::vector<Op> inputs;
  std::vector<Op> elements;
  for (const Slot& slot : slots) {
    inputs.push_back(slot.input.op);
    elements.push_back(body.Parameter(Shape(slot.input.type(), slice_dims)));
  }
  std::vector<Op> inits;
  std::vector<Op> results;
  std::vector<Op> next_carries;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const bool is_float = IsFloat(slots[i].input.type());
    // Integers never round, so they may start from any array and have any epilogue.
    inits.push_back(is_float ? b.Broadcast(slots[i].init.op, slice_dims)
                             : writer.PickOperand(slots[i].input.type(), slice_dims).op);
    const Op carry = body.Parameter(elements[i].shape());
    const Op next = slots[i].reducer(body, carry, random.OneIn(4) && !is_float ? body.Not(elements[i]) : elements[i]);
    next_carries.push_back(next.shape().dims() == slice_dims ? next : body.Broadcast(next, slice_dims));
    results.push_back(random.Pick({next_carries.back(), next_carries.back(), carry}));
    if (!is_float && random.OneIn(4)) results.back() = body.Xor(results.back(), random.Pick({carry, elements[i]}));
  }
  results.append_range(next_carries);
  const Op tuple = b.Scan(inputs, inits, body.Build(body.Tuple(results)), dimension, random.OneIn(2));
  std::vector<Value> usable;
  for (std::int64_t i = 0; i < std::ssize(results); ++i) {
    if (!random.OneIn(4)) CollectResult(writer, slots[i % slots.size()], b.GetTupleElement(tuple, i), usable);
  }
  for (const Value& result : usable) writer.AddValue(result);
}

void AddSelectAndScatter(ProgramWriter& writer, const Value& x) {
  RandomGenerator& random = writer.random();
  B& b = writer.builder();
  const WindowSpec window = PickWindow(random, x.dims(), ComputeMaxTaps(writer, x), false);
  const Op pooled = b.ReduceWindow(x.op, 0, Combiner::Max(), window);
  const Slot slot = PickSlot(writer, writer.PickOperand(x.type(), pooled.shape().dims()), CountTaps(window));
  const auto compare = random.Pick({&B::Ge, &B::Ge, &B::Ge, &B::Le, &B::Gt, &B::Lt, &B::Ne});
  const auto select = [&](B& body, Op a, Op e) { return (body.*compare)(a, e, {}); };
  std::vector<Value> usable;
  CollectResult(writer, slot, b.SelectAndScatter(x.op, slot.input.op, slot.init.op, select, slot.reducer, window),
                usable);
  for (const Value& result : usable) writer.AddValue(result);
}

void AddBatchNorm(ProgramWriter& writer, const Value& operand) {
  if (operand.rank() == 0) return;
  RandomGenerator& random = writer.random();
  B& b = writer.builder();
  const Value x = writer.ConvertToFloat(operand);
  // Whether an infinity results in NaN depends on the formula for the variance, so the inputs are finite.
  const auto make_finite = [&](const Value& value) { return b.Clamp(-50, writer.LimitMagnitude(value, 50).op, 50); };
  const std::int64_t feature = random.DrawBelow(x.rank());
  const auto make_per_feature = [&] { return make_finite(writer.PickOperand(x.type(), {x.dims()[feature]})); };
  // A mean near zero has the rounding errors of the far larger elements.
  const Op input = make_finite(x) + 100;
  const Op scale = make_per_feature();
  const Op offset = make_per_feature();
  const Op mean = make_per_feature();
  const Op variance = b.Abs(make_per_feature());
  if (random.OneIn(3))
    return writer.AddApproximateResult(b.BatchNormInference(input, scale, offset, mean, variance, 1, feature));
  const Op results = random.OneIn(2)
                         ? b.BatchNormTraining(input, scale, offset, 0.5, feature)
                         : b.BatchNormGrad(input, scale, mean, variance,
                                           make_finite(writer.PickOperand(x.type(), x.dims())), 0.5, feature);
  for (int i = 0; i < 3; ++i) {
    if (!random.OneIn(4)) writer.AddApproximateResult(b.GetTupleElement(results, i));
  }
}

}  // namespace shapejit::test

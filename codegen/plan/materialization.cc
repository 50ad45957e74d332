// Materialization: the main fusion decision.
//
// Inlining a tensor into its users saves a store and a load, and costs nothing while each element is still computed
// once. So a tensor is materialized only if it is a result, or if inlining would repeat more work than memory costs:
//
// - a user reads each element many times, as a window or a broadcast does; or
// - it is evaluated in several contexts: in different stages, or at different indices of one stage.
//
// In the softmax y = e / sum(e), with e = exp(x - max(x)), both reductions are materialized because they are broadcast.
// The sum and y then are two stages that both need e, so e is materialized too, unless the machine would rather
// recompute it. x - max(x) has one user, and is inlined.
#include "codegen/plan/materialization.h"

#include <algorithm>
#include <ranges>

namespace shapejit::codegen {
namespace {

// Costs are in simple vector instructions.
// The most work that may be repeated for each element when one user reads it several times.
constexpr int kMaxRepeatedCost = 8;
// These bound the size of a stage, and the depth of the recursion that builds it.
constexpr int kMaxStageCost = 600;
constexpr int kMaxStageDepth = 96;

// Identifies the stage and the index at which a tensor is evaluated. Uses with equal paths share one evaluation.
struct EvaluationContext {
  enum class Count : std::uint8_t { kNone, kOne, kMany } count = Count::kNone;
  // A hash of the enclosing materialized tensor, and of the tensors in between that change the index. A collision
  // only makes a stage recompute a value.
  std::uint64_t path = 0;

  EvaluationContext WithIndexChangedBy(int tensor) const { return {count, ((path + 1) * 0x9E3779B97F4A7C15) + tensor}; }

  void Merge(EvaluationContext other) {
    if (count == Count::kNone) {
      *this = other;
    } else if (other.count == Count::kMany || other.path != path) {
      count = Count::kMany;
    }
  }
};

class MaterializationChooser {
 public:
  MaterializationChooser(const TensorProgram& program, const Machine& machine)
      : machine_(machine),
        tensors_(program.tensors.all()),
        count_(static_cast<int>(tensors_.size())),
        is_materialized_(count_),
        use_counts_(count_),
        max_reads_(count_, 1),
        inlined_costs_(count_),
        inlines_reduction_(count_),
        is_cheap_(count_) {
    for (const Tensor& tensor : tensors_) live_slots_.emplace_back(tensor.types.size());
    for (const Value result : program.results) {
      is_materialized_[result.tensor] = true;
      live_slots_[result.tensor][result.slot] = true;
    }
  }

  Materialization Run() && {
    CountUses();
    MaterializeExpensiveTensors();
    MaterializeSharedTensors();
    return {std::move(is_materialized_), std::move(live_slots_), std::move(is_cheap_)};
  }

 private:
  bool IsRecomputed(int id) const {
    return !inlines_reduction_[id] && inlined_costs_[id] <= machine_.max_recomputed_cost;
  }

  // From the results backwards, so that dead tensors count for nothing.
  void CountUses() {
    for (int id = count_ - 1; id >= 0; --id) {
      if (use_counts_[id] == 0 && !is_materialized_[id]) continue;
      for (const auto& [value, reads] : tensors_[id].uses) {
        ++use_counts_[value.tensor];
        live_slots_[value.tensor][value.slot] = true;
        max_reads_[value.tensor] = std::max(max_reads_[value.tensor], reads);
      }
    }
  }

  // From the parameters forwards, since a tensor's cost includes the operands that are inlined into it.
  void MaterializeExpensiveTensors() {
    std::vector<int> depths(count_);
    std::vector<bool> depends_on_reduction(count_);
    for (const auto& [id, tensor] : std::views::enumerate(tensors_)) {
      int& cost = inlined_costs_[id] = tensor.cost;
      depends_on_reduction[id] = inlines_reduction_[id] = tensor.kind == Tensor::Kind::kReduction;
      for (const Use& use : tensor.uses) {
        const int operand = use.value.tensor;
        if (depends_on_reduction[operand]) depends_on_reduction[id] = true;
        if (is_materialized_[operand]) continue;
        // A reduction with several users is materialized as soon as they need it in several contexts.
        if (inlines_reduction_[operand] && use_counts_[operand] == 1) inlines_reduction_[id] = true;
        depths[id] = std::max(depths[id], depths[operand] + 1);
        if (use_counts_[operand] == 1 || IsRecomputed(operand)) cost += inlined_costs_[operand];
      }
      is_cheap_[id] =
          tensor.kind == Tensor::Kind::kGenerated && !inlines_reduction_[id] && cost < machine_.max_prelude_cost;
      // What follows a reduction joins that reduction's kernel instead.
      const bool is_prelude =
          is_cheap_[id] && !depends_on_reduction[id] && Product(tensor.dims) <= machine_.serial_bytes / 4;
      const bool is_loop_invariant = Product(tensor.dims) == 1 && cost < Tensor::kReductionCost;
      const bool repeats_work =
          cost > 0 && max_reads_[id] - 1 > kMaxRepeatedCost / cost && !is_loop_invariant && !is_prelude;
      const bool is_input = tensor.kind == Tensor::Kind::kParameter || tensor.kind == Tensor::Kind::kConstant;
      const bool needs_array = tensor.is_materialized || (tensor.has_computed_reads && !is_cheap_[id]);
      if (needs_array || is_input || repeats_work || cost > kMaxStageCost || depths[id] > kMaxStageDepth) {
        is_materialized_[id] = true;
      }
    }
  }

  // From the results backwards, since a tensor's contexts are those of its users.
  void MaterializeSharedTensors() {
    using enum EvaluationContext::Count;
    std::vector<EvaluationContext> contexts(count_);
    for (int id = count_ - 1; id >= 0; --id) {
      if (!std::ranges::contains(live_slots_[id], true)) {
        is_materialized_[id] = false;
        continue;
      }
      if (contexts[id].count == kMany && !IsRecomputed(id)) is_materialized_[id] = true;
      const EvaluationContext context =
          is_materialized_[id] ? EvaluationContext{kOne, static_cast<std::uint64_t>(id)} : contexts[id];
      for (const auto& [value, reads] : tensors_[id].uses) {
        contexts[value.tensor].Merge(reads == Use::kSameIndex ? context : context.WithIndexChangedBy(id));
      }
    }
  }

  const Machine& machine_;
  const std::vector<Tensor>& tensors_;
  int count_;
  std::vector<bool> is_materialized_;
  std::vector<std::vector<bool>> live_slots_;
  std::vector<int> use_counts_;
  std::vector<std::int64_t> max_reads_;  // How often one user reads each element.
  std::vector<int> inlined_costs_;       // With every operand that would be inlined.
  std::vector<bool> inlines_reduction_;
  std::vector<bool> is_cheap_;
};

}  // namespace

Materialization ChooseMaterialization(const TensorProgram& program, const Machine& machine) {
  return MaterializationChooser(program, machine).Run();
}

}  // namespace shapejit::codegen

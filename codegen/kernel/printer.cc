#include <fmt/format.h>  // Defines vformat_to: Clang mangles its name differently from a libfmt that GCC built.

#include <array>
#include <iterator>

#include "codegen/kernel/kernel.h"
#include "codegen/kernel/scalar.h"

namespace shapejit::codegen {
namespace {

class KernelPrinter {
 public:
  std::string Print(const Kernel& kernel) {
    Write("kernel");
    WriteAxes(" tiles", kernel.tiles, 0, kernel.tiles.size());
    if (kernel.IsRowKernel())
      Write(", rows per tile {}, column stages {}", kernel.rows_per_tile, kernel.column_stage_count);
    Write("\n");
    for (std::size_t i = 0; i < kernel.buffers.size(); ++i) WriteBuffer(i, kernel.buffers[i]);
    for (const Stage& stage : kernel.stages) WriteStage(stage, kernel.tiles.size());
    return std::move(text_);
  }

 private:
  template <typename... Args>
  void Write(fmt::format_string<const Args&...> format, const Args&... args) {
    fmt::vformat_to(std::back_inserter(text_), format, fmt::make_format_args(args...));
  }

  void WriteAxes(std::string_view title, const Dims& extents, std::size_t first, std::size_t end) {
    if (first < end) text_ += title;
    for (std::size_t axis = first; axis < end; ++axis) Write(" i{}<{}", axis, extents[axis]);
  }

  void WriteBuffer(std::size_t index, const Buffer& buffer) {
    Write("  b{} {}[{}..{}]", index, NameOf(buffer.type), buffer.offsets.low, buffer.offsets.high);
    if (buffer.IsScratch()) {
      Write(" scratch at {}\n", buffer.scratch_offset);
    } else {
      Write(" {}{}\n", buffer.written ? "out" : "in", buffer.dense ? "" : " with gaps");
    }
  }

  void WriteAffine(const Affine& affine) {
    std::string_view plus;
    for (const auto& [axis, scale] : affine.terms) {
      text_ += scale < 0 ? "-" : plus;
      if (std::abs(scale) != 1) Write("{}*", std::abs(scale));
      Write("i{}", axis);
      plus = "+";
    }
    if (affine.constant != 0 || affine.IsConstant()) Write("{}{}", affine.constant < 0 ? "" : plus, affine.constant);
  }

  void WriteBoundsChecks(std::span<const BoundsCheck> checks, std::string_view lead) {
    for (const BoundsCheck& check : checks) {
      Write("{}0<=", std::exchange(lead, " and "));
      WriteAffine(check.index);
      Write("<{}", check.limit);
    }
  }

  void WriteAccess(const Access& access) {
    Write("b{}[", access.buffer);
    WriteAffine(access.offset);
    Write("]");
    WriteBoundsChecks(access.guards, " if ");
  }

  void WriteValues(std::span<const NodeId> values) {
    for (const NodeId value : values) {
      if (value != kNoNode) Write(" %{}", value);
    }
  }

  void WriteNode(const Graph& graph, const Node& node) {
    static constexpr std::array kDirections{"eq", "ne", "lt", "le", "gt", "ge"};
    switch (node.kind) {
      case NodeKind::kConstant:
        return Write("{} (0x{:x})", ir::BitsToDouble(node.type, node.payload), node.payload);
      case NodeKind::kArgument:
        return Write("argument {}", node.payload);
      case NodeKind::kIndex:
        return WriteAffine(graph.index(node));
      case NodeKind::kBoundsCheck:
        return WriteBoundsChecks({&graph.bounds_check(node), 1}, "");
      case NodeKind::kLoad:
        WriteAccess(graph.access(node));
        return Write("{}", node.args[0] == kNoNode ? "" : " offset by");
      case NodeKind::kFma:
        return Write("fma");
      case NodeKind::kOp:
        return Write("{}", node.opcode == Opcode::kCompare ? kDirections[node.payload] : NameOf(node.opcode));
    }
  }

  void WriteGraph(const Graph& graph, std::string_view indent) {
    for (std::size_t id = 0; id < graph.nodes().size(); ++id) {
      const Node& node = graph.nodes()[id];
      Write("{}%{} = {} ", indent, id, NameOf(node.type));
      WriteNode(graph, node);
      WriteValues(node.args);
      Write("\n");
    }
  }

  void WriteReduction(const Reduction& reduction) {
    Write("    combine");
    WriteValues(reduction.inputs);
    if (!reduction.inits.empty()) Write(" from");
    WriteValues(reduction.inits);
    WriteBoundsChecks(reduction.bounds, " where ");
    Write("{}", reduction.reducer.IsReassociable() ? " in any order, identity" : " in order");
    for (const std::uint64_t bits : reduction.reducer.identity) Write(" 0x{:x}", bits);
    Write("\n");
    WriteGraph(reduction.reducer.graph, "      ");
    Write("      yield");
    WriteValues(reduction.reducer.results);
    if (!reduction.reducer.results_if_ordered.empty()) Write(", or if ordered");
    WriteValues(reduction.reducer.results_if_ordered);
    Write("\n");
  }

  void WriteStage(const Stage& stage, std::size_t tile_axis_count) {
    static constexpr std::array kKinds{"map", "reduce", "scan"};
    Write("  {}", kKinds[static_cast<int>(stage.kind)]);
    WriteAxes("", stage.extents, tile_axis_count, stage.GetFirstReductionAxis());
    WriteAxes(" over", stage.extents, stage.GetFirstReductionAxis(), stage.extents.size());
    WriteBoundsChecks(stage.bounds, " where ");
    Write("\n");
    WriteGraph(stage.graph, "    ");
    if (stage.kind != StageKind::kMap) WriteReduction(stage.reduction);
    for (const Store& store : stage.stores) {
      Write("    ");
      WriteAccess(store.access);
      Write(" = %{}\n", store.value);
    }
  }

  std::string text_;
};

}  // namespace

std::string ToString(const Kernel& kernel) { return KernelPrinter().Print(kernel); }

}  // namespace shapejit::codegen

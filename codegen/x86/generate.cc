#include "codegen/x86/generate.h"

#include "codegen/kernel/verifier.h"
#include "codegen/x86/emitters/emitters.h"
#include "codegen/x86/kernel_abi.h"
#include "codegen/x86/machine/encode.h"
#include "codegen/x86/machine/instruction_ids.h"
#include "codegen/x86/vector/legalize.h"

namespace shapejit::codegen::x86 {
namespace {

// Converts the row-major index `tile` to one coordinate for each of the extents `tiles`.
std::vector<Reg> EmitTileCoordinates(MachineFunction& function, Reg tile, const Dims& tiles) {
  std::vector<Reg> coordinates(tiles.size(), tile);
  for (auto axis = std::ssize(tiles) - 1; axis > 0; --axis) {
    coordinates[axis - 1] =
        function.EmitPure({kQuotient, {coordinates[axis], function.EmitInteger(tiles[axis])}, RegisterClass::kGeneral});
    coordinates[axis] =
        function.EmitScalarOp(kIdSub, coordinates[axis], function.EmitMultiply(coordinates[axis - 1], tiles[axis]));
  }
  return coordinates;
}

// Dispatches on the coordinates tile[axis], tile[axis + 1], ..., so that tiles at a border get their own code.
void EmitStage(StageContext& context, std::span<const Reg> tile, int axis) {
  if (axis < std::ssize(tile))
    return context.nest.DispatchTileAxis(axis, tile[axis], [&] { EmitStage(context, tile, axis + 1); });
  const Stage& stage = context.stage;
  if (stage.kind == StageKind::kMap) return EmitMap(context);
  // A scan of a single element is a reduce.
  if (stage.kind == StageKind::kScan && stage.reduction_axis_count > 0) return EmitScan(context);
  EmitReduce(context);
}

}  // namespace

std::vector<std::byte> Generate(const Kernel& kernel, Isa isa, const Schedule& schedule) {
  MachineFunction function(isa);
  bool has_streamed = false;
  const Reg first = function.LoadArgument(kFirstTileArgument);
  function.EmitLoop(first, function.LoadArgument(kEndTileArgument), 1, [&](Reg tile) {
    const std::vector<Reg> coordinates = EmitTileCoordinates(function, tile, kernel.tiles);
    for (std::size_t stage_index = 0; stage_index < kernel.stages.size(); ++stage_index) {
      const Stage legalized = Legalize(kernel.stages[stage_index], isa);
      if (IsVerifierEnabled()) VerifyStage(legalized, "x86 legalization");
      function.EmitBlock([&] {
        StageContext context(function, kernel, stage_index, legalized, schedule);
        EmitStage(context, coordinates, 0);
        has_streamed = has_streamed || context.accessor.has_streamed();
      });
    }
  });
  // Streaming stores are weakly ordered. The fence makes them visible before the kernel's completion is.
  if (has_streamed) VectorBuilder(function).FenceStreamingStores();
  return EncodeFunction(function);
}

}  // namespace shapejit::codegen::x86

// Each case breaks one rule of a valid stage, kernel or pipeline.
#include "codegen/kernel/verifier.h"

#include <functional>
#include <string>

#include "shapejit/error.h"
#include "tests/codegen/ir_fixtures.h"

namespace shapejit::codegen {
namespace {

void ExpectRejected(const std::function<void()>& verify, const std::string& cause) {
  using ::testing::HasSubstr;
  using ::testing::Property;
  EXPECT_THAT(verify, ::testing::Throws<Error>(::testing::AllOf(Property(&Error::code, ErrorCode::kInternal),
                                                                Property(&Error::what, HasSubstr("after some pass: ")),
                                                                Property(&Error::what, HasSubstr(cause)))));
}

// Expects that `verify` accepts `ir`, and rejects it after `mutate`.
template <typename Ir>
void ExpectMutationRejected(Ir ir, auto verify, const std::string& cause, const std::function<void(Ir&)>& mutate) {
  SCOPED_TRACE(cause);
  EXPECT_NO_THROW(verify(ir));
  mutate(ir);
  ExpectRejected([&] { verify(ir); }, cause);
}

// Both stages load %0 from b0, which has 32 elements, and store to b1.
Stage MakeValidMap() { return MakeCopyStage({4, 8}, {0, (kI0 * 8) + kI1}, {1, (kI0 * 8) + kI1}); }
Stage MakeValidReduce() { return MakeSumStage({4, 8}, {0, (kI0 * 8) + kI1}, {1, kI0}); }

void VerifyWithBuffers(const Stage& stage) {
  VerifyStage(stage, std::vector<Buffer>{{.offsets = {0, 31}}, {.offsets = {0, 31}, .written = true}}, "some pass");
}

void ExpectMapRejected(const std::string& cause, const std::function<void(Stage&)>& mutate) {
  ExpectMutationRejected(MakeValidMap(), VerifyWithBuffers, cause, mutate);
}

void ExpectReduceRejected(const std::string& cause, const std::function<void(Stage&)>& mutate) {
  ExpectMutationRejected(MakeValidReduce(), VerifyWithBuffers, cause, mutate);
}

// Two tiles copy b0 to b1 through the scratch buffers b2 and b3.
void ExpectKernelRejected(const std::string& cause, const std::function<void(Kernel&)>& mutate) {
  const Affine offset = (kI0 * 16) + kI1;
  Kernel kernel{.tiles = {2},
                .buffers = {{.offsets = {0, 31}},
                            {.offsets = {0, 31}, .written = true},
                            {.offsets = {0, 15}, .written = true, .scratch_offset = 0},
                            {.offsets = {0, 15}, .written = true, .scratch_offset = 64}},
                .stages = {MakeCopyStage({2, 16}, {0, offset}, {2, kI1}), MakeCopyStage({2, 16}, {2, kI1}, {3, kI1}),
                           MakeCopyStage({2, 16}, {3, kI1}, {1, offset})},
                .scratch_bytes = 192};
  for (Stage& stage : kernel.stages) stage.tile_axis_count = 1;
  ExpectMutationRejected(kernel, [](const Kernel& each) { VerifyKernel(each, "some pass"); }, cause, mutate);
}

// Copies array 0 to array 2 through array 1.
void ExpectPipelineRejected(const std::string& cause, const std::function<void(Pipeline&)>& mutate) {
  TestPipeline pipeline;
  const int input = pipeline.AddParameter({8});
  const int intermediate = pipeline.AddIntermediate({8});
  pipeline.AddCopy(input, {kI0}, intermediate);
  pipeline.AddCopy(intermediate, {kI0}, pipeline.AddResult({8}));
  ExpectMutationRejected<Pipeline>(
      pipeline, [](const Pipeline& each) { VerifyPipeline(each, "some pass"); }, cause, mutate);
}

TEST(VerifierTest, IsEnabledByTheTestSupportLibrary) { EXPECT_TRUE(IsVerifierEnabled()); }

TEST(VerifierTest, RejectsInvalidAxes) {
  ExpectMapRejected("1 reduction axes, but its kind and 2 axes allow 0", [](Stage& s) { s.reduction_axis_count = 1; });
  ExpectReduceRejected("3 reduction axes", [](Stage& s) { s.reduction_axis_count = 3; });
  ExpectReduceRejected("-1 reduction axes", [](Stage& s) { s.reduction_axis_count = -1; });
  ExpectReduceRejected("2 axes allow 1", [](Stage& s) {
    s.kind = StageKind::kScan;
    s.reduction_axis_count = 2;
  });
  ExpectMapRejected("an axis has the extent 0", [](Stage& s) { s.extents[0] = 0; });
}

TEST(VerifierTest, RejectsInvalidAffineTerms) {
  const std::string unknown_axis = "the term 1 * i2 is zero, out of order, or not one of the 2 axes";
  ExpectMapRejected(unknown_axis, [](Stage& s) { s.stores[0].access.offset = kI2; });
  ExpectMapRejected(unknown_axis, [](Stage& s) { s.bounds = {{kI2, 1}}; });
  ExpectMapRejected(unknown_axis, [](Stage& s) { s.graph.Load(Type::kF32, {0, kI2}); });
  ExpectMapRejected(unknown_axis, [](Stage& s) { s.graph.Load(Type::kF32, {0, kI0, {{kI2, 1}}}); });
  ExpectMapRejected(unknown_axis, [](Stage& s) { s.graph.IndexValue(Type::kS32, kI2); });
  ExpectMapRejected(unknown_axis, [](Stage& s) { s.graph.InBounds({kI2, 1}); });
  ExpectMapRejected("the term 0 * i0", [](Stage& s) { s.stores[0].access.offset.terms[0].scale = 0; });
  ExpectMapRejected("the term 8 * i0", [](Stage& s) { s.stores[0].access.offset.terms = {{1, 1}, {0, 8}}; });
}

TEST(VerifierTest, RejectsInvalidNodes) {
  ExpectMapRejected("%7 is used where only 1 nodes are defined", [](Stage& s) { s.stores[0].value = 7; });
  ExpectMapRejected("%1 is used where only 1 nodes are defined", [](Stage& s) { s.graph.Op(Opcode::kAdd, 0, 1); });
  ExpectReduceRejected("%9000 is used where only 3 nodes are defined",
                       [](Stage& s) { s.reduction.inputs[0] = s.graph.Op(Opcode::kAdd, 0, 9000); });
  ExpectMapRejected("add takes 2 arguments", [](Stage& s) { s.graph.Op(Opcode::kAdd, 0); });
  ExpectMapRejected("argument 0 of add is f32; expected f64",
                    [](Stage& s) { s.graph.Op(Opcode::kAdd, 0, s.graph.Number(Type::kF64, 1)); });
  ExpectMapRejected("argument 0 of select is f32; expected pred",
                    [](Stage& s) { s.graph.Select(0, 0, s.graph.Number(Type::kF32, 1)); });
  ExpectMapRejected("there is no xor from f32 to f32", [](Stage& s) { s.graph.Op(Opcode::kXor, 0, 0); });
  ExpectMapRejected("there is no convert from f32 to s8", [](Stage& s) { s.graph.Convert(Type::kS8, 0); });
  ExpectMapRejected("there is no bitcast-convert from f32 to s64", [](Stage& s) { s.graph.Bitcast(Type::kS64, 0); });
  ExpectMapRejected("there is no negate from bf16 to bf16",
                    [](Stage& s) { s.graph.Op(Opcode::kNegate, s.graph.Convert(Type::kBF16, 0)); });
  ExpectMapRejected("%2: fma takes three arguments of f32 or three of f64",
                    [](Stage& s) { s.graph.Fma(0, 0, s.graph.Number(Type::kF64, 1)); });
  ExpectMapRejected("%2: fma takes three arguments of f32 or three of f64", [](Stage& s) {
    const NodeId half = s.graph.Convert(Type::kF16, 0);
    s.graph.Fma(half, half, half);
  });
  ExpectMapRejected("the computed offset of %1 is not s64", [](Stage& s) { s.graph.Load(Type::kF32, {0, kI0}, 0); });
  ExpectMapRejected("is argument 0 as f32, which does not exist", [](Stage& s) { s.graph.Argument(Type::kF32, 0); });
  ExpectReduceRejected("is argument 0 as s32", [](Stage& s) { s.graph.Argument(Type::kS32, 0); });
}

TEST(VerifierTest, RejectsInvalidReductions) {
  ExpectMapRejected("a map has a reduction", [](Stage& s) { s.reduction.inputs = {0}; });
  ExpectMapRejected("only a reduce may skip elements", [](Stage& s) { s.reduction.bounds = {{kI0, 1}}; });
  ExpectReduceRejected("a reducer has no result", [](Stage& s) { s.reduction.reducer = {}; });
  ExpectReduceRejected("or has a load", [](Stage& s) { s.reduction.reducer.graph.Load(Type::kF32, {}); });
  ExpectReduceRejected("%50 is used where only 3 nodes", [](Stage& s) { s.reduction.reducer.results = {50}; });
  ExpectReduceRejected("is argument 2 as f32", [](Stage& s) { s.reduction.reducer.graph.Argument(Type::kF32, 2); });
  ExpectReduceRejected("needs one identity", [](Stage& s) { s.reduction.reducer.identity = {0, 0}; });
  ExpectReduceRejected("one input of each accumulator's type", [](Stage& s) { s.reduction.inputs = {0, 0}; });
  ExpectReduceRejected("has 1 inits that do not match its 1 accumulators",
                       [](Stage& s) { s.reduction.inits = {s.graph.Number(Type::kS32, 0)}; });
  ExpectReduceRejected("has 0 inits", [](Stage& s) {
    s.reduction.reducer.identity.clear();
    s.reduction.inits.clear();
  });
  ExpectReduceRejected("depends on its own result", [](Stage& s) { s.reduction.inputs = {s.stores[0].value}; });
  ExpectReduceRejected("depends on its own result", [](Stage& s) { s.reduction.inits = {s.stores[0].value}; });
  ExpectReduceRejected("an init depends on a reduction axis", [](Stage& s) { s.reduction.inits = {0}; });
}

TEST(VerifierTest, RejectsInvalidStores) {
  ExpectMapRejected("a stage has no store", [](Stage& s) { s.stores.clear(); });
  ExpectMapRejected("the store to b1 has a guard", [](Stage& s) { s.stores[0].access.guards = {{kI0, 1}}; });
  ExpectMapRejected("both loads and stores b1", [](Stage& s) { s.graph.Load(Type::kF32, {1, kI0}); });
  ExpectMapRejected("writes one element at every index of i1", [](Stage& s) { s.stores[0].access.offset = kI0; });
  const std::string dependence = "the store to b1 depends on a reduction axis";
  ExpectReduceRejected(dependence, [](Stage& s) { s.stores[0].access.offset = kI0 + kI1; });
  ExpectReduceRejected(dependence, [](Stage& s) { s.stores[0].value = 0; });
  ExpectReduceRejected(dependence, [](Stage& s) { s.stores[0].value = s.graph.IndexValue(Type::kS32, kI1); });
}

TEST(VerifierTest, RejectsInvalidAccesses) {
  ExpectMapRejected("there is no buffer b2", [](Stage& s) { s.stores[0].access.buffer = 2; });
  ExpectMapRejected("b0 holds f32, but is accessed as s32", [](Stage& s) { s.graph.Load(Type::kS32, {0, kI0}); });
  ExpectMapRejected("b0 covers the offsets -1 to 2", [](Stage& s) { s.graph.Load(Type::kF32, {0, kI0 - 1}); });
  ExpectMapRejected("b1 covers the offsets 1 to 32, but only 0 to 31 exist",
                    [](Stage& s) { s.stores[0].access.offset.constant = 1; });
  ExpectMapRejected("b0 is stored to, but is read-only", [](Stage& s) { s = MakeCopyStage({4}, {1, kI0}, {0, kI0}); });
}

TEST(VerifierTest, AcceptsAGuardedLoadOutsideItsBuffer) {
  EXPECT_NO_THROW(VerifyWithBuffers(MakeCopyStage({32}, {0, kI0 - 1, {{kI0 - 1, 32}}}, {1, kI0})));
}

TEST(VerifierTest, RejectsInvalidKernels) {
  ExpectKernelRejected("a stage has no store", [](Kernel& k) { k.stages[2].stores.clear(); });
  ExpectKernelRejected("an argument follows a scratch buffer", [](Kernel& k) { k.buffers.emplace_back(); });
  ExpectKernelRejected("stage 0 does not start with the kernel's tile axes", [](Kernel& k) { k.tiles = {3}; });
  ExpectKernelRejected("stage 2 does not start with", [](Kernel& k) { k.stages[2].tile_axis_count = 0; });
  ExpectKernelRejected("stage 0 loads b2 before any stage has stored it",
                       [](Kernel& k) { std::swap(k.stages[0], k.stages[1]); });
  ExpectKernelRejected("b2 still has its index", [](Kernel& k) { k.stages[0].stores[0].access.index = {kI1}; });
  ExpectKernelRejected("b3 has 64 bytes at offset 96", [](Kernel& k) { k.buffers[3].scratch_offset = 96; });
  ExpectKernelRejected("exceeds the scratch of 127 bytes", [](Kernel& k) { k.scratch_bytes = 127; });
  ExpectKernelRejected("b2 and b3 overlap in scratch", [](Kernel& k) { k.buffers[3].scratch_offset = 0; });
}

TEST(VerifierTest, RejectsInvalidPipelines) {
  ExpectPipelineRejected("step 0 accesses array 1 before it is stored",
                         [](Pipeline& p) { std::swap(p.steps[0], p.steps[1]); });
  ExpectPipelineRejected("step 1 accesses array 2 with an index that differs from its offset",
                         [](Pipeline& p) { p.steps[1].stage.stores[0].access.index = {Affine(7) - kI0}; });
  ExpectPipelineRejected("b0 is stored to, but is read-only",
                         [](Pipeline& p) { p.steps[1].stage.stores[0].access.buffer = 0; });
  ExpectPipelineRejected("only 0 to 6 exist", [](Pipeline& p) { p.arrays[2].dims = {7}; });
}

}  // namespace
}  // namespace shapejit::codegen

// What a process that hosts generated code may rely on.
#include <Zydis/Zydis.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <cstring>
#include <fstream>
#include <sstream>
#include <thread>

#include "codegen/plan/plan.h"
#include "codegen/x86/generate.h"
#include "jit/x86/disassemble.h"
#include "shapejit/builder.h"
#include "shapejit/cache.h"
#include "shapejit/check.h"
#include "tests/support/harness.h"
#include "tests/support/random_program.h"

// GCC defines this by itself.
#if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
#endif
#endif

namespace shapejit::test {
namespace {

// Returns a module that is large enough for several threads, with every kind of reduction that rounds.
Module MakeRoundingReductions() {
  Builder b;
  const Op x = b.Parameter(Shape(Type::kF32, {700, 901}));
  const Op flat = b.Reshape(x, {700 * 901});
  const Op ones = b.Broadcast(b.Constant(Type::kF32, 1), {901});
  const auto window = [&](Op input, const WindowSpec& spec) { return b.ReduceWindow(input, 0, Combiner::Add(), spec); };
  return b.Build(b.Tuple({b.Reduce(x, 0, Combiner::Add(), {0, 1}), b.Reduce(x, 0, Combiner::Add(), {0}),
                          b.Div(b.Exp(x), b.Reduce(b.Exp(x), 0, Combiner::Add(), {1}), {0}),
                          window(x, {.size = {5, 5}}), window(x, {.size = {60, 1}}), window(flat, {.size = {300}}),
                          window(flat, {.size = {700 * 901}, .padding = ExplicitPadding{{(700 * 901) - 1, 0}}}),
                          b.BatchNormTraining(x, ones, ones, 1e-5, 1)}));
}

std::vector<std::string> ReadMemoryMappings() {
  std::vector<std::string> lines;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) lines.push_back(line);
  return lines;
}

std::int64_t ReadResidentBytes() {
  std::int64_t total_pages = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

class SafetyTest : public TargetTest {
 protected:
  // Each shape is compiled, run and dropped. The first half fills the memory cache.
  void ExpectBoundedGrowth(int shape_count) const {
    const CacheOptions saved_options = CurrentCacheOptions();
    ConfigureCache({.max_memory_bytes = 256 << 10});
    std::size_t mapping_count = 0;
    [[maybe_unused]] std::int64_t resident = 0;
    for (int i = 0; i < shape_count; ++i) {
      if (i == shape_count / 2)
        std::tie(mapping_count, resident) = std::pair(ReadMemoryMappings().size(), ReadResidentBytes());
      const Shape shape(Type::kF32, {1 + (i / 400), 1 + (i * 7 % 400)});
      Builder b;
      const Module module = b.Build(b.Reduce(b.Parameter(shape), 0, Combiner::Add(), {1}));
      ASSERT_EQ(Compile(module, options()).Run({Literal::Filled(shape, 1)})[0].Get({0}), shape.dims()[1]);
    }
    EXPECT_EQ(CurrentCacheCounters().compiles, shape_count);
    ConfigureCache(saved_options);
#ifndef __SANITIZE_ADDRESS__  // AddressSanitizer quarantines freed memory.
    EXPECT_LE(ReadMemoryMappings().size(), mapping_count + 16);
    EXPECT_LE(ReadResidentBytes(), resident + (2 << 20));
#endif
  }
};
SHAPEJIT_TEST_ON(SafetyTest, (std::vector{Target::kAvx2, Target::kAvx512}));

TEST_P(SafetyTest, TheSameBitsAtAnyNumberOfThreads) {
  const Module module = MakeRoundingReductions();
  const std::vector<Literal> inputs = RandomInputs(module);
  const std::vector<Literal> single_threaded = RunGuarded(module, {.target = target(), .threads = 1}, inputs);
  for (const int threads : {2, 7}) {
    EXPECT_TRUE(RunGuarded(module, {.target = target(), .threads = threads}, inputs) == single_threaded)
        << threads << " threads";
  }
}

TEST_P(SafetyTest, NoPageIsWritableAndExecutable) {
  const Executable executable = Compile(MakeRoundingReductions(), options());
  int generated_mapping_count = 0;
  for (const std::string& line : ReadMemoryMappings()) {
    const std::string access = line.substr(line.find(' ') + 1, 3);
    EXPECT_NE(access.substr(1), "wx") << line;
    generated_mapping_count += access == "r-x" && line.find_first_of("/[") == std::string::npos ? 1 : 0;
  }
  EXPECT_GT(generated_mapping_count, 0);
}

TEST_P(SafetyTest, AForkedChildRunsAndCompiles) {
  const Module module = MakeRoundingReductions();
  const std::vector<Literal> inputs = RandomInputs(module);
  const Executable executable = Compile(module, options());
  const std::vector<Literal> expected = executable.Run(inputs);  // This starts the workers.
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const bool is_correct = executable.Run(inputs) == expected &&
                            Compile(module, {.target = target(), .cache = false}).Run(inputs) == expected;
    _exit(is_correct ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(executable.Run(inputs) == expected);
}

TEST_P(SafetyTest, ResultsIgnoreAndPreserveTheCallersFloatMode) {
  const std::string text = R"(
    ENTRY main {
      x = f32[300000] parameter(0)
      tiny = f32[] constant(1e-40)
      third = f64[] constant(0.333333333333333333)
      narrow = f32[] convert(third)
      wide = f64[] convert(tiny)
      factor = f32[300000] broadcast(narrow), dimensions={}
      product = f32[300000] multiply(x, factor)
      quotient = f32[300000] divide(factor, x)
      exponential = f32[300000] exponential(quotient)
      sine = f32[300000] sine(quotient)
      whole = s32[300000] convert(quotient)
      ROOT all = (f32[], f64[], f32[300000], f32[300000], f32[300000], s32[300000])
          tuple(narrow, wide, product, exponential, sine, whole)
    })";
  const std::vector inputs{Literal::Random(Shape(Type::kF32, {300'000}), 1, -3e-38, 3e-38)};
  const auto run = [&] { return Compile(Module::Parse(text), {.target = target(), .cache = false}).Run(inputs); };
  const std::vector<Literal> expected = run();
  const unsigned default_mode = _mm_getcsr();
  constexpr unsigned kFlags = _MM_EXCEPT_MASK;
  constexpr unsigned kNoSubnormals = 0x8040;
  for (const unsigned mode : {_MM_MASK_MASK | kNoSubnormals, unsigned{_MM_MASK_MASK | _MM_ROUND_DOWN},
                              unsigned{_MM_MASK_MASK | _MM_ROUND_UP}, unsigned{_MM_MASK_INEXACT} /* Traps. */}) {
    _mm_setcsr(mode);
    const std::vector<Literal> results = run();
    const unsigned final_mode = _mm_getcsr();
    _mm_setcsr(default_mode);
    EXPECT_EQ(final_mode & ~kFlags, mode);
    EXPECT_TRUE(results == expected) << "in the mode " << std::hex << mode;
  }
}

TEST_P(SafetyTest, SixteenThreadsCompileAndRunAtOnce) {
  const Module shared = MakeRoundingReductions();
  const std::vector<Literal> inputs = RandomInputs(shared);
  const Executable executable = Compile(shared, options());
  const std::vector<Literal> expected = executable.Run(inputs);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 16; ++thread) {
    threads.emplace_back([&, thread] {
      EXPECT_TRUE((thread % 2 == 0 ? executable : Compile(shared, options())).Run(inputs) == expected);
      for (int i = 0; i < 10; ++i) {
        // Consecutive threads share half of their programs, and so race for the same cache entries.
        const RandomProgram program = RandomFold((5 * thread) + i, 2000);
        EXPECT_TRUE(MatchesReference(program.module, options(), program.inputs));
      }
    });
  }
}

TEST_P(SafetyTest, ManyShapesKeepMemoryAndMappingsBounded) { ExpectBoundedGrowth(3000); }
// Run it with --gtest_also_run_disabled_tests.
TEST_P(SafetyTest, DISABLED_AHundredThousandShapes) { ExpectBoundedGrowth(100'000); }

// Uses the offsets of the disassembly to skip the constant pool.
int CountAvx512Instructions(const RandomProgram& program, codegen::x86::Isa isa) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  std::vector<Dims> strides;
  for (const Shape& shape : program.module.ParameterShapes()) strides.push_back(shape.Strides());
  const codegen::PlanOptions options = codegen::x86::GetDefaultPlanOptions(isa);
  int count = 0;
  for (const codegen::Launch& launch : codegen::MakePlan(program.module.ir(), strides, options).launches) {
    const std::vector<std::byte> code = codegen::x86::Generate(launch.kernel, isa, {.stream_bytes = 1000});
    std::istringstream lines(jit::Disassemble(code));
    std::size_t offset = 0;
    for (std::string mnemonic, rest; lines >> std::hex >> offset >> mnemonic && std::getline(lines, rest);) {
      if (mnemonic == "db" || mnemonic == "dd") break;
      ZydisDecodedInstruction instruction;
      EXPECT_TRUE(ZYAN_SUCCESS(
          ZydisDecoderDecodeInstruction(&decoder, nullptr, &code[offset], code.size() - offset, &instruction)));
      const std::string_view extension = ZydisISAExtGetString(instruction.meta.isa_ext);
      count += instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX || extension.starts_with("AVX512") ? 1 : 0;
    }
  }
  return count;
}

TEST(InstructionSetTest, Avx2CodeHasNoAvx512Instruction) {
  ASSERT_GT(CountAvx512Instructions({MakeRoundingReductions()}, codegen::x86::Isa::kAvx512), 0);
  for (int seed = 0; seed < 600; ++seed) {
    ASSERT_EQ(CountAvx512Instructions(RandomMix(seed, 2000), codegen::x86::Isa::kAvx2), 0) << "seed " << seed;
  }
}

}  // namespace
}  // namespace shapejit::test

// Compares random programs with the reference interpreter:
//
//   differential FIRST_SEED COUNT [TARGET...]
//
// It prints each failure with its options and HLO, and continues after a crash or a hang. Given one seed, it runs in
// this process, for a debugger, and first prints the kernels.

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <exception>
#include <string>

#include "codegen/kernel/verifier.h"
#include "tests/support/random_program.h"

namespace shapejit::test {
namespace {

constexpr int kProgramTimeoutSeconds = 60;

// Shared with the child, so that it outlives a crash.
struct Progress {
  std::uint64_t seed = 0;
  int failure_count = 0;
};

RandomProgram GenerateProgram(std::uint64_t seed) {
  const std::int64_t max_element_count = seed % 61 == 0 ? 60'000 : seed % 5 == 0 ? 6000 : 1500;
  return seed % 4 == 0 ? RandomFold(seed, max_element_count) : RandomMix(seed, max_element_count);
}

void CheckProgram(Progress& progress, const std::vector<Target>& targets) {
  if (const auto fault = FindFault(GenerateProgram(progress.seed), targets)) {
    fmt::print("seed {}: {}\n", progress.seed, *fault);
    ++progress.failure_count;
  }
  std::fflush(stdout);
}

int Fuzz(std::uint64_t first, std::uint64_t count, const std::vector<Target>& targets) {
  void* shared = mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Progress& progress = *new (shared) Progress{.seed = first};
  if (count == 1) {
    const RandomProgram program = GenerateProgram(first);
    for (const Target target : targets) {
      fmt::print(stderr, "{}\n", Describe(program, target));
      fmt::print(stderr, "{}\n", Emit(program.module, Stage::kKernels, RandomOptions(program, target)));
    }
    CheckProgram(progress, targets);
    ++progress.seed;
  }
  while (progress.seed < first + count) {
    if (fork() == 0) {
      for (; progress.seed < first + count; ++progress.seed) {
        alarm(kProgramTimeoutSeconds);
        CheckProgram(progress, targets);
      }
      _exit(0);
    }
    int status = 0;
    wait(&status);
    if (status == 0) break;
    fmt::print("seed {}: {}\n", progress.seed++,
               WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the process ended");
    ++progress.failure_count;
    std::fflush(stdout);
  }
  fmt::print("{} failures in {} programs\n", progress.failure_count, count);
  return progress.failure_count == 0 ? 0 : 1;
}

}  // namespace
}  // namespace shapejit::test

int main(int argc, char** argv) try {
  if (argc < 3) {
    fmt::print(stderr, "usage: differential FIRST_SEED COUNT [TARGET...]\n");
    return 2;
  }
  shapejit::codegen::EnableVerifier();
  std::vector<shapejit::Target> targets;
  for (int i = 3; i < argc; ++i) targets.push_back(shapejit::TargetNamed(argv[i]));
  if (targets.empty()) targets = {shapejit::Target::kAvx2, shapejit::Target::kAvx512};
  return shapejit::test::Fuzz(std::stoull(argv[1]), std::stoull(argv[2]), targets);
} catch (const std::exception& error) {
  std::fprintf(stderr, "differential: %s\n", error.what());
  return 2;
}

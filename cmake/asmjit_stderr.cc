#include <cstdio>

// Replaces `stderr` inside our copy of AsmJit; see dependencies.cmake.
extern "C" {
[[gnu::visibility("hidden")]] std::FILE* shapejit_asmjit_stderr = stderr;
}

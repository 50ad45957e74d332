#include "tests/cuda_sim/host_compiler.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

namespace cuda_sim {
namespace {

namespace fs = std::filesystem;

using Headers = std::map<std::string, std::string>;

// Most kernels run for less time than they compile, so nothing is optimised, and nothing is linked in. The simulated
// driver follows the frame pointers, and never unwinds a kernel.
constexpr std::array kCompilerFlags = {"-std=c++20",
                                       "-O0",
                                       "-w",
                                       "-pipe",
                                       "-march=x86-64-v3",
                                       "-ffp-contract=off",
                                       "-fno-exceptions",
                                       "-fno-rtti",
                                       "-fno-asynchronous-unwind-tables",
                                       "-fno-omit-frame-pointer",
                                       "-fvisibility=hidden",
                                       "-fPIC",
                                       "-nostdinc"};

std::string ReadWholeFile(const fs::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

std::string HashText(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// CUDA_SIM_HASH covers this file, and so the flags.
std::string HashHeaders(const Headers& headers) {
  std::string text = fmt::format("{} {} {}", CUDA_SIM_COMPILER, __VERSION__, CUDA_SIM_HASH);
  for (const auto& [name, contents] : headers) text += fmt::format("\n{} {}\n{}", name, contents.size(), contents);
  return HashText(text);
}

// Removed with its contents by the destructor.
class TemporaryDirectory {
 public:
  explicit TemporaryDirectory(const fs::path& parent) : path_(parent / "cuda-sim-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr)
      throw std::system_error(errno, std::generic_category(), "cannot create " + path_);
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path path() const { return path_; }

 private:
  std::string path_;
};

// Returns whether the compiler succeeded.
bool RunCompiler(std::vector<std::string> arguments, const fs::path& log_path) {
  arguments.insert(arguments.begin(), kCompilerFlags.begin(), kCompilerFlags.end());
  arguments.insert(arguments.begin(), CUDA_SIM_COMPILER);
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log_path.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  return error == 0 && waitpid(child, &status, 0) == child && status == 0;
}

void WriteHeaders(const Headers& headers, const fs::path& directory) {
  for (const auto& [name, contents] : headers) std::ofstream(directory / name) << contents;
}

// Leaves the shared object in `work_directory`/kernel.so.
HostCompilation CompileSource(const std::string& source, const fs::path& header_directory,
                              const fs::path& work_directory) {
  std::ofstream(work_directory / "kernel.cc") << source;
  const bool succeeded = RunCompiler(
      {"-I", header_directory, "-shared", "-nostdlib", "-fno-use-linker-plugin", "-s",
       "-Wl,-z,noseparate-code,-z,norelro", "-o", work_directory / "kernel.so", work_directory / "kernel.cc"},
      work_directory / "log");
  return {succeeded ? ReadWholeFile(work_directory / "kernel.so") : "", ReadWholeFile(work_directory / "log")};
}

// Files appear by rename, so concurrent processes see each one whole or not at all.
HostCompilation CompileWithCache(const std::string& source, const Headers& headers, const fs::path& cache_directory) {
  const fs::path header_directory = cache_directory / HashHeaders(headers);
  const fs::path object_path = header_directory / (HashText(source) + ".so");
  if (std::string object = ReadWholeFile(object_path); !object.empty()) return {std::move(object), ""};

  std::error_code ignored;  // Another process may have stored the same files first.
  if (!fs::exists(header_directory)) {
    const TemporaryDirectory staging(cache_directory);
    WriteHeaders(headers, staging.path());
    // An error in a header is reported by the compilation of `source`.
    RunCompiler({"-x", "c++-header", staging.path() / "kernel.cuh", "-o", staging.path() / "kernel.cuh.gch"},
                "/dev/null");
    fs::rename(staging.path(), header_directory, ignored);
  }
  const TemporaryDirectory work_directory(cache_directory);
  HostCompilation compilation = CompileSource(source, header_directory, work_directory.path());
  if (!compilation.shared_object.empty()) fs::rename(work_directory.path() / "kernel.so", object_path, ignored);
  return compilation;
}

}  // namespace

HostCompilation CompileForHost(const std::string& source, const Headers& headers) try {
  Headers all_headers = headers;
  for (const char* name : {"prelude.cuh", "hooks.h"})
    all_headers[name] = ReadWholeFile(fs::path(CUDA_SIM_SOURCES) / name);

  if (const char* root = std::getenv("SHAPEJIT_CACHE_DIR");
      root != nullptr && *root != 0) {  // NOLINT(concurrency-mt-unsafe)
    const fs::path cache_directory = fs::path(root) / "cuda-sim";
    mkdir(root, 0700);
    mkdir(cache_directory.c_str(), 0700);
    // Tests of the product's cache make it read-only.
    if (access(cache_directory.c_str(), W_OK) == 0) return CompileWithCache(source, all_headers, cache_directory);
  }
  const TemporaryDirectory work_directory(fs::temp_directory_path());
  WriteHeaders(all_headers, work_directory.path());
  return CompileSource(source, work_directory.path(), work_directory.path());
} catch (const std::system_error& error) {
  return {"", error.what()};
}

}  // namespace cuda_sim

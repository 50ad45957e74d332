// A run's workspace holds the plan's arena, followed by a region that each launch in turn may use for its own purposes.

#include "runtime/cuda/engine.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <ranges>

#include "runtime/cuda/capture.h"
#include "runtime/cuda/memory.h"
#include "runtime/cuda/program.h"
#include "shapejit/device.h"
#include "support/error.h"

namespace shapejit {
namespace {

using codegen::Location;
using cuda::Check;
using cuda::Device;
using cuda::GetDriver;
using cuda::Handle;
using cuda::LoadedProgram;

// The aligned entry point's widest access.
constexpr std::uintptr_t kVectorAccessBytes = 16;

std::size_t AlignAllocationSize(std::size_t bytes) {
  return (bytes + cuda::kAllocationAlignment - 1) / cuda::kAllocationAlignment * cuda::kAllocationAlignment;
}

class CudaEngine final : public Engine {
 public:
  CudaEngine(const codegen::Plan& plan, const std::vector<jit::CudaKernel>& kernels, int ordinal)
      : device_(Device::Get(ordinal)),
        kernels_(kernels),
        launch_workspace_offset_(AlignAllocationSize(plan.arena_bytes)),
        workspace_bytes_(plan.arena_bytes) {
    for (const Literal& constant : plan.constants) {
      constant_offsets_.push_back(AlignAllocationSize(constants_.size()));
      constants_.resize(constant_offsets_.back());
      constants_.append_range(std::span(constant.data(), constant.shape().ByteSize()));
    }
    for (const auto& [planned, kernel] : std::views::zip(plan.launches, kernels)) {
      Launch& launch = launches_.emplace_back(Launch{.shape = kernel.launch()});
      if (launch.shape.workspace_bytes > 0)
        workspace_bytes_ =
            std::max<std::size_t>(workspace_bytes_, launch_workspace_offset_ + launch.shape.workspace_bytes);
      for (const auto& [location, buffer] : std::views::zip(planned.arguments, planned.kernel.buffers))
        launch.arguments.push_back({location, SizeOf(buffer.type), buffer.offsets.low * SizeOf(buffer.type)});
    }
    const cuda::RelaxedCaptureMode relaxed;  // The primary context may have to be created.
    GetProgram(Device::Scope(device_));
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void Run(const void* const* inputs, void* const* outputs, void* stream) const override {
    RunInWorkspace(inputs, outputs, nullptr, stream);
  }

  void RunInWorkspace(const void* const* inputs, void* const* outputs, void* workspace, void* stream) const override {
    Buffers buffers{inputs, outputs, workspace};
    for (const Launch& launch : launches_) {
      for (const Argument& argument : launch.arguments) CheckPointer(argument, buffers);
    }
    if (workspace_bytes_ > 0 && reinterpret_cast<std::uintptr_t>(workspace) % cuda::kAllocationAlignment != 0)
      ThrowError("the workspace is at {}; expected a multiple of {}", workspace, cuda::kAllocationAlignment);

    const Device::Scope scope(device_);
    const std::shared_ptr<const LoadedProgram>& program = GetProgram(scope);
    if (scope.context_id() != scope.primary().id) program->RecordContext(scope);
    buffers.constants = program->constants();
    const Handle graph = cuda::GetCapturingGraph(stream);
    if (graph != nullptr) cuda::RetainInGraph(graph, program);
    if (workspace != nullptr || workspace_bytes_ == 0) return LaunchKernels(*program, buffers, stream);
    if (graph != nullptr) {
      buffers.workspace = cuda::AllocateOnStream(scope, workspace_bytes_, stream).get();  // The graph owns it.
      return LaunchKernels(*program, buffers, stream);
    }
    const cuda::ScopedStreamMemory memory(scope, workspace_bytes_, stream);
    buffers.workspace = memory.data();
    LaunchKernels(*program, buffers, stream);
  }

  std::shared_ptr<void> Upload(Literal literal) const override {
    auto owner = std::make_shared<DeviceBuffer>(literal, device_.ordinal());
    return {owner, owner->data()};
  }

  void Download(const void* uploaded, Literal& literal) const override {
    if (literal.shape().ByteSize() == 0) return;
    cuda::CopyToHost(Device::Scope(device_), literal.data(), uploaded, literal.shape().ByteSize(), nullptr);
  }

  void Copy(void* destination, const void* source, std::size_t bytes) const override {
    if (bytes == 0) return;
    const Device::Scope scope(device_);
    Check(GetDriver().cuMemcpyDtoDAsync_v2(destination, source, bytes, nullptr), "copy");
  }

  void Wait() const override { Synchronize(device_.ordinal()); }

 private:
  struct Argument {
    Location location;
    int element_bytes;
    std::int64_t byte_offset;  // From the element at index zero to the lowest address.
  };

  struct Launch {
    codegen::cuda::LaunchShape shape;
    std::vector<Argument> arguments;
  };

  struct Buffers {
    const void* const* inputs;
    void* const* outputs;
    void* workspace;
    const void* constants = nullptr;
  };

  // Loads the program at the first call, and again after a device reset.
  const std::shared_ptr<const LoadedProgram>& GetProgram(const Device::Scope& scope) const {
    const auto is_loaded = [&] { return program_ != nullptr && &(*program_.load())->primary() == &scope.primary(); };
    if (!is_loaded()) [[unlikely]] {
      const std::lock_guard lock(load_mutex_);
      if (!is_loaded())
        program_ = &programs_.emplace_back(std::make_shared<LoadedProgram>(scope, kernels_, constants_));
    }
    return *program_;
  }

  void LaunchKernels(const LoadedProgram& program, const Buffers& buffers, Handle stream) const {
    void* launch_workspace = nullptr;
    thread_local std::vector<std::uintptr_t> addresses;
    thread_local std::vector<void*> parameters;
    for (std::size_t index = 0; const auto& [shape, arguments] : launches_) {
      addresses.resize(arguments.size());
      parameters.resize(arguments.size());
      std::uintptr_t misalignment = 0;
      for (std::size_t i = 0; i < addresses.size(); ++i) {
        addresses[i] = GetAddress(arguments[i].location, buffers) + arguments[i].byte_offset;
        parameters[i] = &addresses[i];
        misalignment |= addresses[i] % kVectorAccessBytes;
      }
      if (shape.workspace_bytes > 0) {
        launch_workspace = static_cast<std::byte*>(buffers.workspace) + launch_workspace_offset_;
        parameters.push_back(static_cast<void*>(&launch_workspace));
      }
      if (shape.zeroed_bytes > 0)
        Check(GetDriver().cuMemsetD32Async(launch_workspace, 0, shape.zeroed_bytes / 4, stream),
              "zero a kernel's workspace");
      const auto [aligned, unaligned] = program.entry_points(index++);
      Check(GetDriver().cuLaunchKernel(misalignment == 0 ? aligned : unaligned, shape.blocks, 1, 1, shape.threads, 1, 1,
                                       shape.shared_bytes, stream, parameters.data(), nullptr),
            "launch a kernel");
    }
  }

  std::uintptr_t GetAddress(const Location& location, const Buffers& buffers) const {
    switch (location.space) {
      case Location::Space::kParameter:
        return reinterpret_cast<std::uintptr_t>(buffers.inputs[location.index]);
      case Location::Space::kResult:
        return reinterpret_cast<std::uintptr_t>(buffers.outputs[location.index]);
      case Location::Space::kConstant:
        return reinterpret_cast<std::uintptr_t>(buffers.constants) + constant_offsets_[location.index];
      default:
        return reinterpret_cast<std::uintptr_t>(buffers.workspace) + location.index;
    }
  }

  // A fault on the GPU would destroy the process's context, so a pointer that is visibly invalid is rejected first.
  void CheckPointer(const Argument& argument, const Buffers& buffers) const {
    const bool is_input = argument.location.space == Location::Space::kParameter;
    if (!is_input && argument.location.space != Location::Space::kResult) return;
    const std::uintptr_t address = GetAddress(argument.location, buffers);
    if (address != 0 && address % argument.element_bytes == 0) return;
    ThrowError("{} {} is at {:#x}; expected a device pointer that is a multiple of its element's {} bytes",
               is_input ? "input" : "output", argument.location.index, address, argument.element_bytes);
  }

  const Device& device_;
  std::vector<jit::CudaKernel> kernels_;
  std::vector<std::byte> constants_;  // The plan's constants, each at its offset.
  std::vector<std::size_t> constant_offsets_;
  std::vector<Launch> launches_;
  std::size_t launch_workspace_offset_;
  std::size_t workspace_bytes_;

  mutable std::mutex load_mutex_;
  // One more after each reset. The earlier ones stay, so that a run can read `program_` without a lock.
  mutable std::deque<std::shared_ptr<const LoadedProgram>> programs_;
  mutable std::atomic<const std::shared_ptr<const LoadedProgram>*> program_ = nullptr;
};

}  // namespace

std::unique_ptr<Engine> LoadCudaEngine(const codegen::Plan& plan, const std::vector<jit::CudaKernel>& kernels,
                                       int device) {
  return std::make_unique<CudaEngine>(plan, kernels, device);
}

}  // namespace shapejit

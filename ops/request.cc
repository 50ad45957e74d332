#include "ops/request.h"

#include <pthread.h>

#include <mutex>
#include <string>
#include <unordered_map>

#include "ops/axes.h"
#include "support/error.h"

namespace shapejit::ops {
namespace {

// Executables by key. When the young generation is full it replaces the old one, and a hit in the old one is promoted.
// That approximates LRU without a list. An evicted executable's code remains in the kernel cache.
class ExecutableTable {
 public:
  static ExecutableTable& Get() {
    // Never destroyed, because other threads may outlive main. A fork must not copy the lock while it is held.
    static ExecutableTable* const kTable = [] {
      const auto unlock = [] { Get().mutex_.unlock(); };
      pthread_atfork([] { Get().mutex_.lock(); }, unlock, unlock);
      return new ExecutableTable;
    }();
    return *kTable;
  }

  std::optional<Executable> Find(std::string_view key) {
    std::unique_lock lock(mutex_);
    if (const auto found = young_.find(key); found != young_.end()) return found->second;
    const auto found = old_.find(key);
    if (found == old_.end()) return std::nullopt;
    const Executable executable = found->second;
    lock.unlock();
    Insert(key, executable);
    return executable;
  }

  void Insert(std::string_view key, const Executable& executable) {
    Generation dropped;  // Outlives the lock, because destroying so many executables is slow.
    const std::lock_guard lock(mutex_);
    if (young_.size() >= kGenerationSize) dropped = std::exchange(old_, std::exchange(young_, {}));
    young_.emplace(key, executable);
  }

 private:
  static constexpr std::size_t kGenerationSize = 1024;

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  using Generation = std::unordered_map<std::string, Executable, Hash, std::equal_to<>>;

  std::mutex mutex_;
  Generation young_;
  Generation old_;
};

std::string DescribeDevice(const View& view) {
  return view.device == kHost ? "the host" : fmt::format("GPU {}", view.device);
}

}  // namespace

Array AnyCall::NewResult(std::size_t result, void* stream) const {
  const CompileOptions& options = executable_.options();
  return Array(shape(result), options.target == Target::kCuda ? options.device : kHost, stream);
}

void AnyCall::Write(std::span<void* const> results, void* stream) const {
  executable_.Run({inputs_.data(), executable_.parameter_shapes().size()}, results, stream);
}

void AnyCall::Write(std::span<void* const> results, std::span<std::byte> workspace, void* stream) const {
  executable_.Run({inputs_.data(), executable_.parameter_shapes().size()}, results, workspace, stream);
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): clearing words_ would cost more than the look-up.
Request::Request(const char* op, const Settings& settings, std::initializer_list<const View*> inputs)
    : op_(op), settings_(settings), input_count_(inputs.size()) {
  std::ranges::copy(inputs, inputs_.begin());
  AddToKey(reinterpret_cast<std::intptr_t>(op), settings.host_target, settings.threads, settings.row_major_results);
  for (std::size_t parameter_index = 0; const View* input : inputs) {
    Add(input != nullptr);
    if (input == nullptr) continue;
    AddToKey(input->type, input->device, input->dims, input->strides);
    pointers_.at(parameter_index++) = input->data;
  }
}

void Request::Add(const Ints& values) {
  Add(values.size());
  for (const std::int64_t value : values) Add(value);
}

std::optional<Executable> Request::Find() const { return ExecutableTable::Get().Find(key()); }

Executable Request::CompileAndInsert(const std::function<Outputs(Builder&, const Parameters&)>& build) const {
  try {
    const CompileOptions options = MakeCompileOptions();
    Executable executable = settings_.compile(BuildModule(build), options);
    ExecutableTable::Get().Insert(key(), executable);
    return executable;
  } catch (const AxisError& error) {
    throw AxisError(fmt::format("{}: {}", op_, error.what()));
  } catch (const Error& error) {
    ThrowError(error.code(), "{}: {}", op_, error.what());
  }
}

CompileOptions Request::MakeCompileOptions() const {
  if (settings_.host_target == Target::kCuda)
    ThrowError("the host's target cannot be cuda; pass arrays that are on a GPU");
  const View& first = *inputs_[0];
  CompileOptions options{.target = first.device == kHost ? settings_.host_target : Target::kCuda,
                         .threads = settings_.threads,
                         .device = first.device == kHost ? 0 : first.device};
  for (const View* input : inputs_) {
    if (input == nullptr) continue;
    if (input->device != first.device)
      ThrowError("one input is on {}, and another on {}", DescribeDevice(first), DescribeDevice(*input));
    options.parameter_strides.push_back(input->strides.ToDims());
  }
  return options;
}

Module Request::BuildModule(const std::function<Outputs(Builder&, const Parameters&)>& build) const {
  Builder builder(op_);
  Parameters parameters(input_count_);
  for (std::size_t i = 0; i < input_count_; ++i) {
    const View* input = inputs_.at(i);
    if (input != nullptr)
      parameters[i] = builder.Parameter(Shape(input->type, input->dims.ToDims(), InferLayout(*input)));
  }
  std::vector<Op> values;
  std::vector<Shape> shapes;
  for (const auto& [value, order] : build(builder, parameters)) {
    const Shape shape = value.shape();
    const bool row_major = order.empty() || settings_.row_major_results;
    values.push_back(value);
    shapes.push_back(row_major ? Shape(shape.type(), shape.dims()) : Shape(shape.type(), shape.dims(), order));
  }
  if (values.size() == 1) return builder.Build(values[0], shapes[0]);
  return builder.Build(builder.Tuple(values), Shape::Tuple(shapes));
}

}  // namespace shapejit::ops

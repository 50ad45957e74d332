#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "shapejit/array.h"
#include "shapejit/executable.h"
#include "shapejit/export.h"

// One-call ops, with the conventions of NumPy and PyTorch. Each compiles at its first call with given types,
// dimensions, strides and arguments, and is a fast look-up afterwards. Any thread may call them.
//
//   ops::Array sums = ops::Sum({data, {1000, 64}}, {.axes = -1}).Run();
//
// Negative axes count from the end. An op runs where its inputs are. Results keep the first input's order in memory,
// except those of BroadcastTo and Transpose, which are row-major.
namespace shapejit::ops {

struct Settings {
  Target host_target = Target::kCpu;  // For arrays on the host.
  int threads = 0;                    // 0: all cores.
  bool row_major_results = false;
  // Called when the look-up misses. A front end can wrap it, to release its own lock during the compile.
  Executable (*compile)(const Module&, const CompileOptions&) = Compile;
};

// An op, compiled and bound to its inputs, whose memory must outlive it. It may run many times.
class SHAPEJIT_EXPORT AnyCall {
 public:
  static constexpr int kMostInputs = 5;
  using Inputs = std::array<const void*, kMostInputs>;

  AnyCall(Executable executable, const Inputs& inputs) : executable_(std::move(executable)), inputs_(inputs) {}

  // Its parameters are the op's arrays, in order.
  const Executable& executable() const { return executable_; }
  const Shape& shape(std::size_t result = 0) const { return executable_.result_shapes().at(result); }

 protected:
  Array NewResult(std::size_t result, void* stream) const;
  void Write(std::span<void* const> results, void* stream) const;
  void Write(std::span<void* const> results, std::span<std::byte> workspace, void* stream) const;

 private:
  Executable executable_;
  Inputs inputs_;
};

// On a GPU these only queue the work, on `stream`.
template <std::size_t kResults = 1>
class [[nodiscard]] Call : public AnyCall {
 public:
  explicit Call(AnyCall call) : AnyCall(std::move(call)) {}

  // Returns an Array, or a std::array of them.
  auto Run(void* stream = nullptr) const {
    std::array<Array, kResults> results;
    std::array<void*, kResults> memory{};
    for (std::size_t i = 0; i < kResults; ++i) memory[i] = (results[i] = NewResult(i, stream)).data();
    Write(memory, stream);
    if constexpr (kResults == 1) {
      return std::move(results[0]);
    } else {
      return results;
    }
  }

  // Each buffer has the layout of its shape(), and overlaps no other buffer and no input.
  void RunInto(const std::array<void*, kResults>& results, void* stream = nullptr) const { Write(results, stream); }
  // The same, in the caller's workspace of executable().workspace_bytes().
  void RunInto(const std::array<void*, kResults>& results, std::span<std::byte> workspace, void* stream) const {
    Write(results, workspace, stream);
  }
};

// kSum and kProd of bools and integers return 64-bit integers. kMean and kLogSumExp of them return f64. kAny and kAll
// return pred, and kArgMax and kArgMin s64. The rest keep the input's type.
enum class Reduction : std::uint8_t { kSum, kProd, kMax, kMin, kMean, kAny, kAll, kLogSumExp, kArgMax, kArgMin };

SHAPEJIT_EXPORT Reduction ReductionNamed(std::string_view name);  // "sum", "argmax"

struct ReduceOptions {
  std::optional<Ints> axes;  // Unset: all. Over several axes, kArgMax and kArgMin count in row-major order.
  bool keepdims = false;
  std::optional<Type> type;  // Elements are converted to it first, and results are not widened.
};

SHAPEJIT_EXPORT Call<> Reduce(const View& x, Reduction reduction, const ReduceOptions& options = {},
                              const Settings& settings = {});

inline Call<> Sum(const View& x, const ReduceOptions& options = {}, const Settings& settings = {}) {
  return Reduce(x, Reduction::kSum, options, settings);
}

struct CumulativeOptions {
  std::optional<std::int64_t> axis;  // Unset: along the flattened array.
  bool reverse = false;
  std::optional<Type> type;
};

// This and the window ops take every reduction but kArgMax and kArgMin. A mean leaves padding out of its count.
SHAPEJIT_EXPORT Call<> Cumulative(const View& x, Reduction reduction, const CumulativeOptions& options = {},
                                  const Settings& settings = {});

// Each list has an entry for each dimension, or one for all, or none for the default.
struct WindowOptions {
  Ints size;
  Ints strides;
  Ints padding_low;  // Negative padding crops.
  Ints padding_high;
  bool pad_to_same = false;  // Instead of those two, the minimum that yields a window for each stride.
  Ints dilation;
  Ints base_dilation;
  std::optional<Type> type;
};

SHAPEJIT_EXPORT Call<> ReduceWindow(const View& x, Reduction reduction, const WindowOptions& options,
                                    const Settings& settings = {});

enum class RollingMode : std::uint8_t {
  kValid,     // Complete windows only, so the axis shrinks by window - 1.
  kTrailing,  // One window ending at each element. The first ones are truncated.
  kSame,      // One window centred on each element. An even one extends further back.
};

SHAPEJIT_EXPORT RollingMode RollingModeNamed(std::string_view name);

struct RollingOptions {
  std::int64_t window = 0;
  std::int64_t axis = -1;
  RollingMode mode = RollingMode::kValid;
  std::optional<Type> type;
};

SHAPEJIT_EXPORT Call<> Rolling(const View& x, Reduction reduction, const RollingOptions& options,
                               const Settings& settings = {});

// The input is [N,] C, and then the pooled dimensions, in any order in memory.
struct PoolOptions {
  Ints kernel_size;  // An entry for each pooled dimension. The other lists may have one for all.
  Ints stride;       // Empty: the kernel's size.
  Ints padding;
  Ints dilation;  // For max pooling.
  bool ceil_mode = false;
  bool count_include_pad = true;                 // For average pooling.
  std::optional<std::int64_t> divisor_override;  // For average pooling.
  bool channels_last = false;                    // C is the last dimension.
};

SHAPEJIT_EXPORT Call<> MaxPool(const View& x, const PoolOptions& options, const Settings& settings = {});
// Also returns each maximum's flat index among the pooled dimensions, as s64.
SHAPEJIT_EXPORT Call<2> MaxPoolWithIndices(const View& x, const PoolOptions& options, const Settings& settings = {});
SHAPEJIT_EXPORT Call<> AvgPool(const View& x, const PoolOptions& options, const Settings& settings = {});
// The gradient of x, given that of the pooled result. It goes to a window's first maximum.
SHAPEJIT_EXPORT Call<> MaxPoolGrad(const View& x, const View& grad, const PoolOptions& options,
                                   const Settings& settings = {});
SHAPEJIT_EXPORT Call<> AvgPoolGrad(const View& x, const View& grad, const PoolOptions& options,
                                   const Settings& settings = {});

// A missing weight is 1 and a missing bias 0. Per-channel inputs may have any float type. Per-channel results are f64
// if x is, and otherwise f32.
struct BatchNormOptions {
  double eps = 1e-5;
  std::int64_t axis = 1;  // Of the channels.
};

// Returns the normalised x, the mean, and the biased variance.
SHAPEJIT_EXPORT Call<3> BatchNormTraining(const View& x, const std::optional<View>& weight = {},
                                          const std::optional<View>& bias = {}, const BatchNormOptions& options = {},
                                          const Settings& settings = {});
SHAPEJIT_EXPORT Call<> BatchNormInference(const View& x, const View& mean, const View& var,
                                          const std::optional<View>& weight = {}, const std::optional<View>& bias = {},
                                          const BatchNormOptions& options = {}, const Settings& settings = {});
// Returns the gradients of x, the weight and the bias. `mean` and `var` are those from BatchNormTraining.
SHAPEJIT_EXPORT Call<3> BatchNormGrad(const View& x, const View& grad, const View& mean, const View& var,
                                      const std::optional<View>& weight = {}, const BatchNormOptions& options = {},
                                      const Settings& settings = {});

// These three materialize their results, where NumPy's return views.
SHAPEJIT_EXPORT Call<> BroadcastTo(const View& x, const Ints& dims, const Settings& settings = {});
// Without axes, reverses all.
SHAPEJIT_EXPORT Call<> Flip(const View& x, const std::optional<Ints>& axes = {}, const Settings& settings = {});
// Without axes, reverses their order.
SHAPEJIT_EXPORT Call<> Transpose(const View& x, const std::optional<Ints>& axes = {}, const Settings& settings = {});

}  // namespace shapejit::ops

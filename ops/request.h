#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <vector>

#include "shapejit/builder.h"
#include "shapejit/ops.h"

namespace shapejit::ops {

// One result of an op, and its order in memory. An empty order is row-major.
struct Output {
  Op value;
  Dims minor_to_major = {};
};
using Outputs = std::vector<Output>;
// The parameter for each input of a request. Their layouts follow the inputs' strides.
using Parameters = std::vector<std::optional<Op>>;

// One call of an op. It finds the executable of an earlier call that differed only in its pointers.
class Request {
 public:
  // `op` is a string literal. An input is null if the caller omitted it.
  Request(const char* op, const Settings& settings, std::initializer_list<const View*> inputs);

  // Every argument that the program depends on must be passed here.
  template <typename... Arguments>
  Request& AddToKey(const Arguments&... arguments) {
    (Add(arguments), ...);
    return *this;
  }

  // `build` is called only on a miss, so that is where arguments are checked.
  template <std::size_t kResults = 1, typename Build>
  Call<kResults> Specialize(const Build& build) const {
    std::optional<Executable> cached = Find();
    return Call<kResults>({cached ? *std::move(cached) : CompileAndInsert(std::cref(build)), pointers_});
  }

 private:
  // Dimensions and strides for each input, six lists of arguments, and single numbers.
  static constexpr std::size_t kMaxWords = (((2 * AnyCall::kMostInputs) + 6) * (Ints::kCapacity + 1)) + 64;

  template <typename Number>
    requires std::is_integral_v<Number> || std::is_enum_v<Number>
  void Add(Number number) {
    words_.at(size_++) = static_cast<std::int64_t>(number);
  }
  template <typename T>
  void Add(const std::optional<T>& value) {
    Add(value.has_value());
    if (value) Add(*value);
  }
  void Add(const Ints& values);

  std::string_view key() const { return {reinterpret_cast<const char*>(words_.data()), size_ * sizeof(words_[0])}; }
  std::optional<Executable> Find() const;
  Executable CompileAndInsert(const std::function<Outputs(Builder&, const Parameters&)>& build) const;
  Module BuildModule(const std::function<Outputs(Builder&, const Parameters&)>& build) const;
  CompileOptions MakeCompileOptions() const;

  const char* op_;
  const Settings& settings_;
  std::size_t input_count_;
  std::array<const View*, AnyCall::kMostInputs> inputs_{};
  AnyCall::Inputs pointers_{};
  std::size_t size_ = 0;
  std::array<std::int64_t, kMaxWords> words_;
};

}  // namespace shapejit::ops

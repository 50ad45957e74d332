#include "python/op_call.h"

#include <fmt/core.h>
#include <nanobind/stl/string_view.h>

#include "python/numpy_array.h"

namespace shapejit::python {
namespace {

// Reacquiring the GIL from a busy thread takes milliseconds, which an op of a few microseconds must not pay.
constexpr std::int64_t kMaxElementsWithGil = 16 << 10;

ops::Settings configured_settings{.compile = CompileWithoutGil};  // The GIL guards it.

bool IsSequence(nb::handle value) {
  if (PyArray_Check(value.ptr())) return PyArray_NDIM(AsArray(value)) > 0;
  return PySequence_Check(value.ptr()) != 0 && !nb::isinstance<nb::str>(value);
}

std::int64_t ParseInt(nb::handle value, const char* name) {
  if (PyIndex_Check(value.ptr()) == 0) {
    throw nb::type_error(fmt::format("{} takes integers, but got {}", name, nb::repr(value).c_str()).c_str());
  }
  const std::int64_t number = PyNumber_AsSsize_t(value.ptr(), PyExc_OverflowError);
  if (number == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return number;
}

std::optional<Type> ParseOptionalType(nb::handle dtype) {
  if (dtype.is_none()) return std::nullopt;
  nb::object dtype_like = nb::borrow(dtype);
  if (std::string_view(Py_TYPE(dtype.ptr())->tp_name) == "torch.dtype") {
    GetDtype(Type::kBF16);  // NumPy then knows all of PyTorch's names.
    dtype_like = nb::str(dtype).attr("removeprefix")("torch.");
  }
  PyArray_Descr* descr = nullptr;
  if (PyArray_DescrConverter(dtype_like.ptr(), &descr) == 0) throw nb::python_error();
  const nb::object owner = nb::steal(reinterpret_cast<PyObject*>(descr));
  if (const std::optional<Type> type = GetNumpyType(descr)) return type;
  throw nb::type_error(
      fmt::format("dtype is {}; expected bool, an integer or a real float", nb::str(owner).c_str()).c_str());
}

}  // namespace

ops::Ints ParseInts(nb::handle value, const char* name) {
  ops::Ints ints;
  if (value.is_none()) return ints;
  if (IsSequence(value)) {
    for (const nb::handle item : nb::tuple(value)) ints.push_back(ParseInt(item, name));
  } else {
    ints.push_back(ParseInt(value, name));
  }
  return ints;
}

std::optional<ops::Ints> ParseOptionalInts(nb::handle value, const char* name) {
  if (value.is_none()) return std::nullopt;
  return ParseInts(value, name);
}

void SetPadding(nb::handle padding, ops::WindowOptions& options) {
  if (nb::isinstance<nb::str>(padding)) {
    const auto name = nb::cast<std::string_view>(padding);
    options.pad_to_same = name == "same" || name == "SAME";
    if (options.pad_to_same || name == "valid" || name == "VALID") return;
    throw nb::value_error(fmt::format("unknown padding '{}'; expected valid, same or numbers", name).c_str());
  }
  for (const nb::handle entry : IsSequence(padding) ? nb::tuple(padding) : nb::make_tuple(padding)) {
    const ops::Ints pair = ParseInts(entry, "padding");
    if (pair.empty() || pair.size() > 2)
      throw nb::value_error("each entry of padding is a number or a (low, high) pair");
    options.padding_low.push_back(pair[0]);
    options.padding_high.push_back(pair[pair.size() - 1]);
  }
}

void Configure(std::string_view target, std::optional<int> threads) {
  if (threads && *threads < 1) throw nb::value_error("threads must be at least 1, or None for all cores");
  if (target == "cuda") throw nb::value_error("the target is for arrays on the CPU; those on a GPU always run there");
  configured_settings.host_target = TargetNamed(target);
  configured_settings.threads = threads.value_or(0);
}

std::optional<ops::View> OpCall::AddOptional(nb::handle array, const char* name) {
  if (array.is_none()) return std::nullopt;
  return Add(array, name);
}

std::optional<Type> OpCall::ResolveType(nb::handle dtype, ops::Reduction reduction) {
  has_explicit_type_ = !dtype.is_none();
  const bool widens_to_u64 = (reduction == ops::Reduction::kSum || reduction == ops::Reduction::kProd) &&
                             IsUnsigned(x().type) && x().type != Type::kU64;
  if (!has_explicit_type_ && widens_to_u64 && invocation_.NeedsSignedSums()) return Type::kS64;
  return ParseOptionalType(dtype);
}

// The tables of pandas, Polars and PyArrow have no common base class, but all have `columns`.
bool OpCall::IsTable() const {
  const nb::handle source = invocation_.inputs()[0].source;
  return x().rank() == 2 && !PyArray_Check(source.ptr()) && nb::hasattr(source.type(), "columns");
}

ops::Settings OpCall::settings() const {
  ops::Settings settings = configured_settings;
  settings.row_major_results = invocation_.NeedsRowMajorResults();
  return settings;
}

nb::object OpCall::Run(const ops::AnyCall& call) {
  const Executable& executable = call.executable();
  const std::int64_t elements = executable.parameter_shapes()[0].ElementCount() + call.shape().ElementCount();
  if (!has_explicit_type_) invocation_.AllowNarrowing();
  return invocation_.Run(executable, /*release_gil=*/elements > kMaxElementsWithGil);
}

}  // namespace shapejit::python

// The names that the extension module exports. shapejit/_core.pyi has their types.

#define SHAPEJIT_IMPORTS_NUMPY

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <array>

#include "ops/axes.h"
#include "python/callable.h"
#include "python/interpreter.h"
#include "python/numpy_array.h"
#include "python/ops.h"
#include "python/tune.h"
#include "shapejit/error.h"
#include "shapejit/system.h"
#include "shapejit/tune.h"

namespace shapejit::python {
namespace {

using namespace nb::literals;

PyObject* GetExceptionType(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument:
      return PyExc_ValueError;
    case ErrorCode::kUnsupported:
      return PyExc_NotImplementedError;
    case ErrorCode::kResourceExhausted:
      return PyExc_MemoryError;
    case ErrorCode::kIo:
      return PyExc_OSError;
    default:
      return PyExc_RuntimeError;
  }
}

void RaiseInPython(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const ops::AxisError& error) {
    PyErr_SetString(nb::object(ImportModule("numpy.exceptions").attr("AxisError")).ptr(), error.what());
  } catch (const Error& error) {
    PyErr_Format(GetExceptionType(error.code()), "%s", error.what());
  }
}

// A raw tp_call, which costs a third of a bound __call__ with keywords. It must translate exceptions itself.
PyObject* CallExecutable(PyObject* self, PyObject* arguments, PyObject* keywords) {
  try {
    if (!nb::inst_ready(self)) throw nb::type_error("an Executable is made by shapejit.compile");
    nb::handle out = Py_None;
    if (keywords != nullptr) {
      for (const auto [name, value] : nb::borrow<nb::dict>(keywords)) {
        if (PyUnicode_CompareWithASCIIString(name.ptr(), "out") != 0) {
          return PyErr_Format(PyExc_TypeError, "unexpected keyword argument %R; the only one is 'out'", name.ptr());
        }
        out = value;
      }
    }
    const std::span items(&PyTuple_GET_ITEM(arguments, 0), PyTuple_GET_SIZE(arguments));
    return nb::inst_ptr<Callable>(self)->Call(items, out).release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const nb::builtin_exception& error) {
    PyErr_SetString(error.type() == nb::exception_type::type_error ? PyExc_TypeError : PyExc_ValueError, error.what());
  } catch (const Error&) {
    RaiseInPython(std::current_exception(), nullptr);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

Callable CompileText(std::string_view hlo_text, std::string_view target, std::optional<int> threads, bool cache,
                     int device, bool row_major) {
  if (threads && *threads < 1) throw nb::value_error("threads must be at least 1, or None for all cores");
  const ScopedGilRelease gil_release;
  const Module module = Module::Parse(hlo_text);
  const CompileOptions options{
      .target = TargetNamed(target), .threads = threads.value_or(0), .cache = cache, .device = device};
  return {Compile(row_major ? ops::WithRowMajorResults(module) : module, options), options};
}

// Pickles the program, not its code, so that it loads on a machine with another CPU.
nb::tuple ReduceForPickle(const Callable& self) {
  const CompileOptions& options = self.requested_options();
  const std::optional<int> threads = options.threads > 0 ? std::optional(options.threads) : std::nullopt;
  const nb::tuple arguments = nb::make_tuple(self.executable().module().ToString(), NameOf(options.target), threads,
                                             options.cache, options.device);
  return nb::make_tuple(nb::module_::import_("shapejit").attr("compile"), arguments);
}

nb::list DescribeShapes(const std::vector<Shape>& shapes) {
  nb::list described;
  for (const Shape& shape : shapes) described.append(nb::make_tuple(MakeTuple(shape.dims()), GetDtype(shape.type())));
  return described;
}

nb::tuple DescribeArray(nb::handle array) {
  const Argument argument(array, {"an argument"}, Access::kRead);
  return nb::make_tuple(MakeTuple(argument.view.dims), GetDtype(argument.view.type), argument.view.device);
}

nb::dict GetStats(const Callable& self) {
  const CompileStats& stats = self.executable().stats();
  nb::dict counts;
  counts["kernels"] = stats.kernels;
  counts["compiled"] = stats.compiled;
  counts["loaded"] = stats.loaded;
  counts["compile_us"] = stats.compile_us;
  return counts;
}

nb::list MakeFloorRuns(const Callable& self) {
  nb::list runs;
  for (const auto& run : tune::MakeFloorRuns(self.executable())) runs.append(nb::cpp_function([run] { run(); }));
  return runs;
}

std::string FormatExecutable(const Callable& self) {
  const Executable& executable = self.executable();
  return fmt::format("<shapejit.Executable {} -> {} on {}>", Shape::Tuple(executable.parameter_shapes()).ToString(),
                     Shape::Tuple(executable.result_shapes()).ToString(), NameOf(executable.options().target));
}

constexpr const char* kExecutableDoc =
    R"(A compiled module. Call it with one array for each parameter, tuples flattened depth first.

It takes NumPy, PyTorch, JAX and CuPy arrays and other DLPack producers, and returns the same kind: an array,
or a tuple if there are several results. Inputs must have the parameters' types and shapes, and may have any
strides: each new pattern compiles once, and nothing is copied. `out=` takes an array for each result, which
must not overlap an input or each other. Any number of threads may call it at once.)";

void DefineModule(nb::module_& module) {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
  InstallInterpreterHooks();
  nb::register_exception_translator(RaiseInPython);
  // Daemon threads and forked workers may legitimately hold executables at exit.
  nb::set_leak_warnings(false);

  static const std::array<PyType_Slot, 2> slots = {
      {{Py_tp_call, reinterpret_cast<void*>(CallExecutable)}, {0, nullptr}}};
  nb::class_<Callable>(module, "Executable", nb::type_slots(slots.data()), nb::is_weak_referenceable(), kExecutableDoc)
      .def_prop_ro(
          "target", [](const Callable& self) { return NameOf(self.executable().options().target); },
          "The target that was chosen: never 'cpu'.")
      .def_prop_ro(
          "parameters", [](const Callable& self) { return DescribeShapes(self.executable().parameter_shapes()); },
          "The (shape, dtype) of each input.")
      .def_prop_ro(
          "results", [](const Callable& self) { return DescribeShapes(self.executable().result_shapes()); },
          "The (shape, dtype) of each result.")
      .def_prop_ro("stats", GetStats, "The counts 'kernels', 'compiled' and 'loaded', and the time 'compile_us'.")
      .def("__reduce__", ReduceForPickle)
      .def("__repr__", FormatExecutable);
  module.def("compile", CompileText, "hlo_text"_a, "target"_a, "threads"_a.none(), "cache"_a, "device"_a,
             "row_major"_a = false);
  module.def("define_ops", DefineOps);
  module.def("describe", DescribeArray, "array"_a.none());
  module.def("floor_runs", MakeFloorRuns, "executable"_a);
  DefineTuning(module);
  module.attr("__version__") = Version();
}

}  // namespace
}  // namespace shapejit::python

NB_MODULE(_core, module) { shapejit::python::DefineModule(module); }

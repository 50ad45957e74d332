#pragma once

#include <array>

#include "python/numpy_api.h"

// The GIL, signals and interpreter shutdown.
namespace shapejit::python {

// Makes long compiles and runs execute Python's signal handlers, and makes process exit cancel them. Call at import.
void InstallInterpreterHooks();

[[noreturn]] void BlockThreadForever();

// Calls a function of Python's or NumPy's C API that may acquire the GIL. `function` must create no C++ object.
//
// During finalization, CPython before 3.14 ends a daemon thread that asks for the GIL with pthread_exit. That unwinds
// the stack, which would run our destructors without the GIL and abort in any noexcept frame. The thread blocks here
// instead until the process exits, as it does in later versions.
template <typename Function>
auto CallCApi(const Function& function) {
  try {
    return function();
  } catch (...) {  // C throws nothing else.
    BlockThreadForever();
  }
}

// These are nanobind's `callable(arguments...)` and `import_`, through CallCApi. Each argument is a Python object.
template <typename... Arguments>
nb::object CallPython(nb::handle callable, const Arguments&... arguments) {
  const std::array<PyObject*, sizeof...(Arguments)> pointers = {arguments.ptr()...};
  return TakeReference(
      CallCApi([&] { return PyObject_Vectorcall(callable.ptr(), pointers.data(), pointers.size(), nullptr); }));
}

inline nb::object ImportModule(const char* name) {
  return TakeReference(CallCApi([&] { return PyImport_ImportModule(name); }));
}

// Use these in place of nb::gil_scoped_release and nb::gil_scoped_acquire, which crash a daemon thread at exit.
class ScopedGilRelease {
 public:
  ScopedGilRelease();
  ScopedGilRelease(const ScopedGilRelease&) = delete;
  ScopedGilRelease& operator=(const ScopedGilRelease&) = delete;
  ~ScopedGilRelease();

 private:
  PyThreadState* thread_state_;
};

// For a callback on a thread that is inside a ScopedGilRelease.
class ScopedGilAcquire {
 public:
  ScopedGilAcquire();
  ScopedGilAcquire(const ScopedGilAcquire&) = delete;
  ScopedGilAcquire& operator=(const ScopedGilAcquire&) = delete;
  ~ScopedGilAcquire();

 private:
  PyThreadState* thread_state_;  // Null if the thread already held the GIL.
};

}  // namespace shapejit::python

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace shapejit::jit {

// One of NVIDIA's libraries, opened at run time so that one build serves machines with and without it. Never closed.
class CudaLibrary {
 public:
  // Throws kUnavailable, with `remedy` at the end of the message.
  CudaLibrary(const std::string& file, std::string_view remedy);

  template <typename Function>
  void Bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(FindSymbol(symbol));
  }

  // The directory in which the loader found the library.
  std::filesystem::path GetDirectory() const;

 private:
  void* FindSymbol(const char* symbol) const;

  std::string file_;
  std::string remedy_;
  void* handle_;
};

}  // namespace shapejit::jit

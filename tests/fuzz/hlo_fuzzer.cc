// Any text is either rejected with a source location, or accepted. Then what is printed reads back as itself, and x86
// code is either generated for it or rejected with a reason.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "codegen/kernel/verifier.h"
#include "shapejit/error.h"
#include "shapejit/executable.h"
#include "shapejit/module.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shapejit::codegen::EnableVerifier();
  std::optional<shapejit::Module> module;
  try {
    module = shapejit::Module::Parse({reinterpret_cast<const char*>(data), size}, "input");
  } catch (const shapejit::Error& error) {
    if (!std::string_view(error.what()).starts_with("input:")) std::abort();
    return 0;
  }
  const std::string printed = module->ToString();
  if (shapejit::Module::Parse(printed).ToString() != printed) std::abort();

  const shapejit::Target target = size % 2 == 0 ? shapejit::Target::kAvx2 : shapejit::Target::kAvx512;
  try {
    shapejit::Precompile(*module, {.target = target, .cache = false});
  } catch (const shapejit::Error& error) {
    if (error.code() == shapejit::ErrorCode::kInternal) throw;
  }
  return 0;
}

// Every program that links the test support library verifies the kernel IR after each pass.
#include "codegen/kernel/verifier.h"

namespace shapejit::test {
namespace {

[[maybe_unused]] const bool kVerifierIsEnabled = [] {
  codegen::EnableVerifier();
  return true;
}();

}  // namespace
}  // namespace shapejit::test

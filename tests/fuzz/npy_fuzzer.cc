// Any bytes are either rejected, or read as an array that survives being written and read again.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <string>

#include "cli/npy.h"
#include "shapejit/error.h"

namespace shapejit::cli {
namespace {

// The command reads the elements only of the shape that the module expects.
constexpr std::int64_t kMaxBytes = 1 << 20;

void CheckRoundTrip(const std::string& bytes) {
  Literal array;
  try {
    std::istringstream in(bytes);
    const NpyHeader header = ReadNpyHeader(in);
    if (header.shape.ByteSize() > kMaxBytes) return;
    array = ReadNpyData(in, header);
  } catch (const Error&) {
    return;
  }
  const Shape shape(array.shape().type(), array.shape().dims());
  const Literal rows = array.Relayout(shape.minor_to_major());
  std::istringstream again(FormatNpyHeader(shape).append(reinterpret_cast<const char*>(rows.data()), shape.ByteSize()));
  const NpyHeader header = ReadNpyHeader(again);
  if (ReadNpyData(again, header) != array) std::abort();
}

}  // namespace
}  // namespace shapejit::cli

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shapejit::cli::CheckRoundTrip({reinterpret_cast<const char*>(data), size});
  return 0;
}

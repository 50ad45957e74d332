// Tuning records, journal lines and T4 results: each is rejected, or else can be used and written again.
// Start it on a directory that holds one small file of each kind.

#include <cstdlib>

#include "codegen/kernel/verifier.h"
#include "runtime/tuning/record.h"
#include "shapejit/error.h"
#include "tune/journal.h"

namespace shapejit::tune {
namespace {

// Returns nullopt if `decode` rejects the input. Any later error is a finding.
template <typename Decode>
auto TryDecode(Decode decode) -> std::optional<decltype(decode())> {
  try {
    return decode();
  } catch (const Error&) {
    return std::nullopt;
  }
}

void FuzzRecord(std::string_view text) {
  std::optional<TuningRecord> record = TryDecode([&] { return DecodeRecord(text); });
  if (!record) return;
  if (DecodeRecord(EncodeRecord(*record)).schedule != record->schedule) std::abort();
  // A compile must accept whatever is left.
  static const Module kModule =
      Module::Parse("HloModule m ENTRY e { x = f32[9,300] parameter(0) ROOT y = f32[9,300] negate(x) }");
  const CompileOptions options = {.target = Target::kAvx2, .threads = 4, .parameter_strides = {{300, 1}}};
  RemoveInvalid(record->schedule, GetKnobRanges(options));
  MakeCompilationPlan(kModule.ir(), WithSettings(options, record->schedule));
}

void FuzzJournal(std::string_view text) {
  const std::optional<Measurement> measurement = DecodeMeasurement(text);
  if (measurement && DecodeMeasurement(EncodeMeasurement(*measurement)).value().schedule != measurement->schedule)
    std::abort();
}

void FuzzResults(std::string_view text) {
  const std::optional<Result> recording = TryDecode([&] { return FromT4(text); });
  if (!recording) return;
  const std::vector<std::string> names = StrategyNames();
  const Result replayed = Replay(*recording, {.strategy = names[text.size() % names.size()], .evaluations = 6});
  if (ToHtml(replayed).empty() || ToT4(replayed).empty()) std::abort();
}

}  // namespace
}  // namespace shapejit::tune

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shapejit::codegen::EnableVerifier();
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  shapejit::tune::FuzzRecord(text);
  shapejit::tune::FuzzJournal(text);
  shapejit::tune::FuzzResults(text);
  return 0;
}

#include "cli/array_files.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <map>

#include "cli/npy.h"
#include "shapejit/error.h"
#include "support/files.h"

namespace shapejit::cli {
namespace {

namespace fs = std::filesystem;

Shape MakeRowMajor(const Shape& shape) { return {shape.type(), shape.dims()}; }

Literal LoadInput(const std::string& path, const Shape& parameter) {
  std::ifstream in(path, std::ios::binary);
  in.peek();  // Opening a directory succeeds; reading it fails.
  if (in.fail()) throw Error(ErrorCode::kIo, std::strerror(errno));
  const NpyHeader header = ReadNpyHeader(in);
  if (!header.shape.EqualIgnoringLayout(parameter)) {
    throw Error(ErrorCode::kInvalidArgument,
                fmt::format("the file holds {}, but the module expects {}", MakeRowMajor(header.shape).ToString(),
                            MakeRowMajor(parameter).ToString()));
  }
  return ReadNpyData(in, header);
}

}  // namespace

std::vector<Literal> LoadInputs(const std::vector<std::string>& paths, const std::vector<Shape>& parameters) {
  if (paths.size() != parameters.size()) {
    throw Error(ErrorCode::kInvalidArgument, fmt::format("got {} --input, but the module takes {}: {}", paths.size(),
                                                         parameters.size(), Shape::Tuple(parameters).ToString()));
  }
  std::vector<Literal> inputs;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    try {
      inputs.push_back(LoadInput(paths[i], parameters[i]));
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}: parameter {}: {}", paths[i], i, error.what()));
    }
  }
  return inputs;
}

void CheckDestinations(const std::vector<std::string>& destinations, const std::vector<std::string>& protected_paths) {
  // Through a descriptor, as with /dev/stdin, a command also uses the file that it is redirected to.
  const auto resolve_file = [](const fs::path& path) {
    std::error_code ignored;
    return fs::is_regular_file(path, ignored) ? fs::canonical(path, ignored) : fs::path();
  };
  std::map<fs::path, bool> is_stream_by_file;
  for (const std::string& path : protected_paths) is_stream_by_file.emplace(resolve_file(path), false);
  for (const std::string& path : destinations) {
    const OutputTarget target = ResolveOutputTarget(path);
    const fs::path file = target.is_stream ? resolve_file(path) : target.path;
    if (file.empty()) continue;
    // Several outputs may follow each other in one stream.
    const auto [previous, is_new] = is_stream_by_file.emplace(file, target.is_stream);
    if (!is_new && !(previous->second && target.is_stream))
      throw Error(ErrorCode::kInvalidArgument, fmt::format("{}: this command already reads or writes that file", path));
  }
}

void SaveResults(const std::vector<std::string>& paths, const std::vector<Literal>& results) {
  std::deque<OutputFile> files;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const Shape shape = MakeRowMajor(results[i].shape());
    const Literal array = results[i].shape().IsRowMajor() ? results[i] : results[i].Relayout(shape.minor_to_major());
    OutputFile& file = files.emplace_back(paths[i]);
    file.Append(FormatNpyHeader(shape));
    file.Append({reinterpret_cast<const char*>(array.data()), static_cast<std::size_t>(shape.ByteSize())});
    file.Close();
  }
  for (OutputFile& file : files) file.Publish();
}

}  // namespace shapejit::cli

#include "shapejit/module.h"

#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "ir/module.h"
#include "ir/text/parser.h"
#include "ir/text/printer.h"
#include "support/error.h"
#include "support/float_mode.h"

namespace shapejit {

Module Module::Parse(std::string_view hlo_text, std::string_view file_name) {
  const StandardFloatMode mode;
  return Module(std::make_shared<const ir::Module>(ir::ParseModule(hlo_text, file_name)));
}

Module Module::Load(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::error_code has_no_size;
  if (const std::uintmax_t size = file_size(path, has_no_size); !has_no_size) ir::CheckTextSize(size, path.native());
  std::string text;
  // In chunks, because a pipe has no size.
  for (std::array<char, 1 << 14> chunk{}; file;) {
    const std::size_t count = file.read(chunk.data(), chunk.size()).gcount();
    ir::CheckTextSize(text.size() + count, path.native());
    text.append(chunk.data(), count);
  }
  if (!file && !file.eof()) {
    ThrowError(ErrorCode::kIo, "cannot read {}: {}", path.string(), std::generic_category().message(errno));
  }
  return Parse(text, path.string());
}

std::vector<Shape> Module::ParameterShapes() const {
  std::vector<Shape> shapes;
  for (const Shape& parameter : module_->parameter_shapes) {
    for (Shape& leaf : parameter.Leaves()) shapes.push_back(std::move(leaf));
  }
  return shapes;
}

std::vector<Shape> Module::ResultShapes() const { return module_->result_shape.Leaves(); }

std::string Module::ToString() const { return ir::PrintModule(*module_); }

}  // namespace shapejit

#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shapejit/export.h"
#include "shapejit/shape.h"

namespace shapejit {

namespace ir {
struct Module;
}

// A verified, immutable program. Cheap to copy.
class SHAPEJIT_EXPORT Module {
 public:
  explicit Module(std::shared_ptr<const ir::Module> module) : module_(std::move(module)) {}

  // `file_name` only labels error messages.
  static Module Parse(std::string_view hlo_text, std::string_view file_name = "<hlo>");
  static Module Load(const std::filesystem::path& path);

  // Tuples are flattened depth first. The layouts are those of the caller's buffers.
  std::vector<Shape> ParameterShapes() const;
  std::vector<Shape> ResultShapes() const;

  std::string ToString() const;
  const ir::Module& ir() const { return *module_; }

 private:
  std::shared_ptr<const ir::Module> module_;
};

}  // namespace shapejit

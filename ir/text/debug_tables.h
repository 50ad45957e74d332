#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/text/scanner.h"

namespace shapejit::ir {

// The tables that a dump with debug data has before its computations. Only error messages use them, so their rows
// are kept as text.
class DebugTables {
 public:
  // Reads any tables that come next.
  void Read(Scanner& scanner);

  // "model.py:12", or empty if the dump does not say. `rest` is the text from an instruction of `computation` onwards.
  // JAX omits the source location inside a nested jit, as in jnp.sort; the location of the call is then used.
  std::string FindSourceLine(std::string_view rest, std::string_view computation) const;

 private:
  using Table = std::vector<std::pair<std::string_view, std::string_view>>;  // Ids and rows.

  Table* FindTable(std::string_view name);
  std::string FindSourceInMetadata(std::string_view instruction) const;

  Table file_names_;
  Table function_names_;
  Table file_locations_;
  Table stack_frames_;
};

}  // namespace shapejit::ir

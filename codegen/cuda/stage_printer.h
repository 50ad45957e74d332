#pragma once

#include <string>

#include "codegen/cuda/row_mapping.h"

namespace shapejit::codegen::cuda {

struct StructSource {
  std::string text;
  bool needs_alignment = false;  // Whether it accesses an argument in vectors.
};

// Prints the struct Stage<index>, with the constants and functions that its skeleton in templates/ requires.
StructSource PrintStage(const Kernel& kernel, std::size_t index, const Mapping& mapping);

// Prints the struct Rows, which describes a row kernel to templates/rows.cuh.
StructSource PrintRows(const Kernel& kernel, const RowMapping& rows);

}  // namespace shapejit::codegen::cuda

#pragma once

#include <istream>
#include <string>

#include "shapejit/literal.h"

namespace shapejit::cli {

// Reads a .npy header, of format 1, 2 or 3.
struct NpyHeader {
  Shape shape;  // Column-major if the file is in Fortran order.
  bool big_endian = false;
};
NpyHeader ReadNpyHeader(std::istream& in);

// Reads the elements that follow it. Check `header.shape` first: this allocates its full size.
Literal ReadNpyData(std::istream& in, const NpyHeader& header);

// Returns the header of a row-major array of `shape`.
std::string FormatNpyHeader(const Shape& shape);

}  // namespace shapejit::cli

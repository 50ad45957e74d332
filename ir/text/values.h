#pragma once

#include <cstdint>

#include "ir/text/scanner.h"
#include "shapejit/literal.h"
#include "shapejit/shape.h"

// Reads the values of HLO text: shapes, lists of integers, elements and literals.
namespace shapejit::ir {

// Tiles and memory spaces in a layout are dropped. `saw_tiles` is set if there were tiles.
Shape ReadShape(Scanner& scanner, bool& saw_tiles);
// Whether the next tokens begin a shape rather than a name or an opcode. Reads nothing.
bool IsShapeNext(Scanner& scanner);
// Skips a shape, even one that ReadShape would reject.
void SkipShape(Scanner& scanner);

// "{1,2,3}"
Dims ReadIntegers(Scanner& scanner);

// One element's bits.
std::uint64_t ReadElement(Scanner& scanner, Type type);

// The values of an array, in nested braces. The literal is row-major.
Literal ReadLiteral(Scanner& scanner, const Shape& shape);

}  // namespace shapejit::ir

#pragma once

#include <string>
#include <vector>

namespace shapejit::cli {

using Row = std::vector<std::string>;

// Prints rows of equal length to standard output, in aligned columns. An empty cell shows as a dash.
void PrintTable(const std::vector<Row>& rows);

}  // namespace shapejit::cli

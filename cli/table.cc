#include "cli/table.h"

#include <fmt/core.h>

#include <algorithm>

namespace shapejit::cli {

void PrintTable(const std::vector<Row>& rows) {
  // A longer cell shifts the rest of its own row instead of widening the column.
  constexpr std::size_t kMaxWidth = 48;
  if (rows.empty()) return;
  std::vector<std::size_t> widths(rows.front().size(), 1);
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], std::min(row[i].size(), kMaxWidth));
  }
  widths.back() = 1;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      fmt::print("{:<{}}{}", row[i].empty() ? "-" : row[i], widths[i], i + 1 < row.size() ? "  " : "\n");
    }
  }
}

}  // namespace shapejit::cli

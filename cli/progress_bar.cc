#include "cli/progress_bar.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace shapejit::cli {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";
constexpr std::size_t kWidth = 30;

}  // namespace

ProgressBar::ProgressBar(std::string title) : title_(std::move(title)), visible_(isatty(STDERR_FILENO) != 0) {
  Show(0, "");
}

ProgressBar::~ProgressBar() {
  if (visible_) std::fputs(kEraseLine, stderr);
}

void ProgressBar::Show(double fraction, std::string_view note) const {
  if (!visible_) return;
  const std::string filled(static_cast<std::size_t>(std::clamp(fraction, 0.0, 1.0) * kWidth), '#');
  std::fputs(fmt::format("{}{} [{:<{}}] {}", kEraseLine, title_, filled, kWidth, note).c_str(), stderr);
}

}  // namespace shapejit::cli

#pragma once

#include <string>
#include <string_view>

namespace shapejit::cli {

// One line on standard error, drawn only on a terminal and erased at the end. Use it from one thread at a time.
class ProgressBar {
 public:
  explicit ProgressBar(std::string title);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // `fraction` runs from 0 to 1.
  void Show(double fraction, std::string_view note) const;

 private:
  std::string title_;
  bool visible_;
};

}  // namespace shapejit::cli

#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shapejit::tune {

// Escapes `text` for HTML content and attribute values.
std::string EscapeHtml(std::string_view text);

struct Axis {
  std::string title;
  double low = 0;
  double high = 1;
  bool logarithmic = false;
  std::vector<std::pair<double, std::string>> ticks;

  // From 0 at `low` to 1 at `high`. Values outside are clamped.
  double Normalize(double value) const;
};

// From zero to at least `max_count`, with round ticks.
Axis MakeCountAxis(std::string title, double max_count);

// A plot in inline SVG. Coordinates are those of the axes, and `style` is a class of the page's style sheet.
class Chart {
 public:
  Chart(int width, int height, Axis x, Axis y);

  void DrawDot(double x, double y, std::string_view style, std::string_view tooltip = "");
  void DrawBox(double x0, double x1, double y0, double y1, std::string_view style);
  void DrawLine(const std::vector<std::pair<double, double>>& points, std::string_view style);
  // Lines across the whole plot.
  void DrawHorizontalLine(double y, std::string_view style) { DrawLine({{x_.low, y}, {x_.high, y}}, style); }
  void DrawVerticalLine(double x, std::string_view style) { DrawLine({{x, y_.low}, {x, y_.high}}, style); }

  std::string Finish(std::string_view description) const;

 private:
  double ToPixelX(double value) const;
  double ToPixelY(double value) const;

  int width_;
  int height_;
  Axis x_;
  Axis y_;
  std::string body_;
};

}  // namespace shapejit::tune

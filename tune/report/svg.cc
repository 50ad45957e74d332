#include "tune/report/svg.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace shapejit::tune {
namespace {

// The margins around the plot, in pixels.
constexpr int kLeftMargin = 84;
constexpr int kRightMargin = 24;
constexpr int kTopMargin = 10;
constexpr int kBottomMargin = 42;

}  // namespace

std::string EscapeHtml(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (!std::string_view("<>&\"'").contains(c)) {
      escaped += c;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    }
  }
  return escaped;
}

double Axis::Normalize(double value) const {
  value = std::clamp(value, low, high);
  return logarithmic ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
}

Axis MakeCountAxis(std::string title, double max_count) {
  double step = 1;
  for (int i = 0; max_count > 6 * step; ++i) step *= i % 3 == 1 ? 2.5 : 2;  // 1, 2, 5, 10...
  Axis axis{std::move(title), 0, std::max(max_count, 1.0)};
  for (double tick = 0; tick <= axis.high; tick += step) axis.ticks.emplace_back(tick, fmt::format("{:.0f}", tick));
  return axis;
}

Chart::Chart(int width, int height, Axis x, Axis y)
    : width_(width), height_(height), x_(std::move(x)), y_(std::move(y)) {
  const auto text = [&](double left, double top, const char* anchor, std::string_view content) {
    body_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", left, top, anchor,
                         EscapeHtml(content));
  };
  for (const auto& [value, label] : y_.ticks) {
    DrawHorizontalLine(value, "grid");
    text(kLeftMargin - 6, ToPixelY(value) + 4, "end", label);
  }
  for (const auto& [value, label] : x_.ticks) text(ToPixelX(value), height_ - kBottomMargin + 16, "middle", label);
  text((kLeftMargin + width_ - kRightMargin) / 2.0, height_ - 6, "middle", x_.title);
  body_ += fmt::format(R"svg(<text transform="translate(11 {}) rotate(-90)" text-anchor="middle">{}</text>)svg",
                       (kTopMargin + height_ - kBottomMargin) / 2, EscapeHtml(y_.title));
  DrawBox(x_.low, x_.high, y_.low, y_.high, "frame");
}

double Chart::ToPixelX(double value) const {
  return kLeftMargin + x_.Normalize(value) * (width_ - kLeftMargin - kRightMargin);
}
double Chart::ToPixelY(double value) const {
  return height_ - kBottomMargin - y_.Normalize(value) * (height_ - kTopMargin - kBottomMargin);
}

void Chart::DrawDot(double x, double y, std::string_view style, std::string_view tooltip) {
  body_ += fmt::format(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="2.5">{}</circle>)", style, ToPixelX(x),
                       ToPixelY(y), tooltip.empty() ? "" : "<title>" + EscapeHtml(tooltip) + "</title>");
}

void Chart::DrawBox(double x0, double x1, double y0, double y1, std::string_view style) {
  body_ += fmt::format(R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)", style,
                       ToPixelX(x0), ToPixelY(y1), ToPixelX(x1) - ToPixelX(x0), ToPixelY(y0) - ToPixelY(y1));
}

void Chart::DrawLine(const std::vector<std::pair<double, double>>& points, std::string_view style) {
  body_ += fmt::format(R"(<polyline class="{}" points=")", style);
  for (const auto& [x, y] : points) body_ += fmt::format("{:.1f},{:.1f} ", ToPixelX(x), ToPixelY(y));
  body_ += "\"/>";
}

std::string Chart::Finish(std::string_view description) const {
  return fmt::format("<svg viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"{}\">{}</svg>\n", width_, height_,
                     EscapeHtml(description), body_);
}

}  // namespace shapejit::tune

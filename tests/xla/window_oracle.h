#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "shapejit/builder.h"

namespace shapejit::test {

// Whether `result` is the reduce-window of `input`, to the rounding of its type. It shares no code with shape inference
// or the reference, so it tests both. It checks evenly spaced samples of a result with millions of elements.
::testing::AssertionResult MatchesReduceWindow(const Literal& result, const Literal& input, double init,
                                               const std::function<double(double, double)>& reducer,
                                               const WindowSpec& window);

}  // namespace shapejit::test

#pragma once

#include "shapejit/tune.h"

namespace shapejit::tune {

// Fits a Gaussian process to the trials, and proposes the point where it expects the most improvement.
Strategy MakeGuidedStrategy();

}  // namespace shapejit::tune

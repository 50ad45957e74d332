#pragma once

#include <functional>
#include <vector>

#include "tune/measurement_buffers.h"

namespace shapejit::tune {

// Returns functions that each read and write as many bytes as the module does, with no arithmetic. The time of the
// fastest is the memory floor.
std::vector<std::function<void()>> MakeTransferRuns(MeasurementBuffers& buffers);

}  // namespace shapejit::tune

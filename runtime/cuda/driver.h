#pragma once

#include <string>
#include <string_view>

#include "runtime/cuda/api.h"

namespace shapejit::cuda {

// Opens and starts the driver at first use. Throws kUnavailable if there is none, or no GPU.
const Api& GetDriver();

// Throws an Error with a remedy, unless `result` is 0. `action` completes "the GPU could not ...".
void Check(Result result, std::string_view action);

int GetDeviceCount();
// Returns the CUdevice. Throws kUnavailable if there is no such GPU.
int GetDeviceHandle(int ordinal);
int GetDeviceAttribute(int ordinal, int attribute);
std::string GetDeviceName(int ordinal);
// "sm_90"
std::string GetDeviceArch(int ordinal);
// The ordinal of the GPU for which the memory at `address` was allocated.
int GetPointerDevice(const void* address);

}  // namespace shapejit::cuda

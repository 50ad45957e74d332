#pragma once

// The complete public interface: parse or build a Module, Compile it, and Run the Executable.
#include "shapejit/benchmark.h"
#include "shapejit/builder.h"
#include "shapejit/cache.h"
#include "shapejit/check.h"
#include "shapejit/device.h"
#include "shapejit/error.h"
#include "shapejit/executable.h"
#include "shapejit/literal.h"
#include "shapejit/module.h"
#include "shapejit/ops.h"
#include "shapejit/shape.h"
#include "shapejit/system.h"
#include "shapejit/tune.h"
#include "shapejit/warm.h"

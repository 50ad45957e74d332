#pragma once

// What generated source includes. Each stage of a kernel is a struct S that derives from its skeleton, and holds
// constants and straight-line code. codegen/cuda/mapping.h defines thread tiles, groups, rounds, passes and segments.

#include "grid.cuh"
#include "map.cuh"
#include "reduce.cuh"
#include "rows.cuh"
#include "scan.cuh"
#include "slide.cuh"

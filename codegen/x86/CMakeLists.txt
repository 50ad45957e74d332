shapejit_library(x86 DEPENDS shapejit_codegen shapejit::asmjit mvec SOURCES
  generate.cc
  emitters/access.cc emitters/accumulators.cc emitters/combiner.cc emitters/evaluator.cc emitters/loop_fission.cc
  emitters/loop_nest.cc emitters/map.cc emitters/prefetch.cc emitters/reduce.cc emitters/reduction_loops.cc
  emitters/scan.cc emitters/stage_context.cc emitters/streaming.cc emitters/sweep.cc emitters/transpose_tile.cc
  vector/arithmetic.cc vector/conversions.cc vector/legalize.cc vector/library.cc vector/math.cc vector/memory.cc
  vector/predicates.cc vector/shuffles.cc
  machine/encode.cc machine/fold_loads.cc machine/instruction_ids.cc machine/machine_function.cc
  machine/register_allocator.cc)

shapejit_library(divide_avx2 SOURCES vector/divide.cc)
shapejit_library(divide_avx512 SOURCES vector/divide.cc)
target_compile_options(shapejit_divide_avx2 PRIVATE -mavx2 -DSHAPEJIT_VECTOR_BYTES=32)
target_compile_options(shapejit_divide_avx512 PRIVATE -mavx512f -DSHAPEJIT_VECTOR_BYTES=64)
target_link_libraries(shapejit_x86 PUBLIC shapejit_divide_avx2 shapejit_divide_avx512)

shapejit_library(codegen DEPENDS shapejit_ir SOURCES
  kernel/affine.cc
  kernel/expression.cc
  kernel/graph.cc
  kernel/kernel.cc
  kernel/opcode.cc
  kernel/printer.cc
  kernel/rewrite.cc
  kernel/scalar.cc
  kernel/verifier.cc

  lower/batch_norm.cc
  lower/data_movement.cc
  lower/dynamic_indexing.cc
  lower/elementwise.cc
  lower/flatten.cc
  lower/lower.cc
  lower/products.cc
  lower/reduce_window.cc
  lower/reducer.cc
  lower/reductions.cc
  lower/scan.cc
  lower/select_and_scatter.cc
  lower/shared_values.cc
  lower/tensor.cc
  lower/window_padding.cc

  plan/axis_builder.cc
  plan/buffer_assignment.cc
  plan/dead_stores.cc
  plan/fusion.cc
  plan/fusion_group.cc
  plan/grouping.cc
  plan/kernel_builder.cc
  plan/knobs.cc
  plan/materialization.cc
  plan/pipeline.cc
  plan/plan.cc
  plan/split_reduction.cc
  plan/tiling.cc
  plan/transpose_staging.cc)

add_subdirectory(x86)
add_subdirectory(cuda)

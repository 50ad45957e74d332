shapejit_test(codegen DEPENDS shapejit_random_programs SOURCES
  accuracy_test.cc elementwise_test.cc fusion_test.cc limits_test.cc property_test.cc range_test.cc
  rounding_test.cc safety_test.cc scan_test.cc sizes_test.cc)
target_compile_definitions(codegen_test PRIVATE SHAPEJIT_JAX_PROGRAMS="${CMAKE_CURRENT_SOURCE_DIR}/jax")

shapejit_test(codegen_passes DEPENDS shapejit_test_support SOURCES
  kernel/affine_test.cc kernel/rewrite_test.cc kernel/verifier_test.cc
  plan/axis_builder_test.cc plan/buffer_assignment_test.cc plan/dead_stores_test.cc plan/fusion_group_test.cc
  plan/grouping_test.cc plan/materialization_test.cc plan/split_reduction_test.cc plan/tiling_test.cc
  plan/transpose_staging_test.cc)
# The files are short, so one translation unit is the cheapest build.
set_target_properties(codegen_passes_test PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

add_subdirectory(x86)

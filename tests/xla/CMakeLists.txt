# The shapes, parameters and expected numbers here are those of five of XLA's test files, by The TensorFlow Authors.

# A library of its own, so that the loops over large arrays are optimised.
shapejit_library(xla_support SOURCES arrays.cc window_oracle.cc DEPENDS shapejit_test_support)

shapejit_test(xla
  SOURCES batch_norm_test.cc broadcast_test.cc reduce_test.cc reduce_window_test.cc reverse_test.cc
  DEPENDS shapejit_xla_support)

# The arrays of up to 100 million elements take nearly all the time. As a separate test, they run in parallel with
# the other tests.
set_property(TEST xla APPEND PROPERTY ENVIRONMENT GTEST_FILTER=-*_Large?)
add_test(NAME xla_large COMMAND xla_test --gtest_filter=*_Large?)
shapejit_test_environment(xla_large)

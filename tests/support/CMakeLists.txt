shapejit_library(test_support SOURCES enable_verifier.cc guarded_buffer.cc harness.cc DEPENDS shapejit_ops GTest::gtest)

shapejit_library(random_programs DEPENDS shapejit_test_support SOURCES
  program_writer.cc random_elementwise.cc random_reductions.cc random_data_movement.cc random_program.cc values.cc)

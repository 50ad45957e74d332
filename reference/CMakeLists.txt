shapejit_library(reference
  SOURCES agreement.cc batch_norm.cc check.cc data_movement.cc elementwise.cc interpreter.cc reductions.cc scalar.cc
    scalar_function.cc
  DEPENDS shapejit_ir)

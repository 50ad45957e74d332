shapejit_library(ops DEPENDS shapejit_runtime SOURCES
  axes.cc batch_norm.cc reductions.cc data_movement.cc pool.cc reduce.cc request.cc windows.cc)

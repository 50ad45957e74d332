shapejit_library(codegen_cuda DEPENDS shapejit_codegen SOURCES
  architecture.cc body.cc cost_model.cc emit.cc mapping.cc row_mapping.cc scalar_printer.cc schedule.cc slide_mapping.cc
  stage_mapping.cc stage_printer.cc thread_tile.cc transpose.cc vector_access.cc)

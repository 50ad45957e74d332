shapejit_library(jit
  SOURCES
    disassemble.cc
  DEPENDS
    shapejit_cache
    Zydis::Zydis)

# Writes HEADER with a hash of the contents of SOURCES. Paths stay out of it, so that a moved checkout still hits.
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 hash "${digests}")
string(SUBSTRING ${hash} 0 32 hash)
file(CONFIGURE OUTPUT ${HEADER} CONTENT "#pragma once\n#define SHAPEJIT_GENERATOR_HASH \"${hash}\"\n")

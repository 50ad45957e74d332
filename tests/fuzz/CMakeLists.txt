# libFuzzer targets. They exist in a build whose libraries are instrumented for them:
#
#   export CXXFLAGS="-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
#   CXX=clang++-22 cmake -B build-fuzz -G Ninja -DCMAKE_BUILD_TYPE=None && cmake --build build-fuzz
#   mkdir build-fuzz/corpus && build-fuzz/tests/fuzz/hlo_fuzzer -max_total_time=600 build-fuzz/corpus examples
#
# It needs clang-22 and libclang-rt-22-dev. ctest in the same directory runs the tests under both sanitizers. Leave
# out PropertyTest on cuda, whose simulated kernels take Clang many minutes: GTEST_FILTER='-PropertyTest.*/cuda'.

# shapejit_fuzzer(NAME target...) makes the program NAME_fuzzer from NAME_fuzzer.cc.
function(shapejit_fuzzer name)
  if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
    add_executable(${name}_fuzzer ${name}_fuzzer.cc)
    target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    # Never built, but linted.
    add_library(${name}_fuzzer OBJECT EXCLUDE_FROM_ALL ${name}_fuzzer.cc)
    target_link_libraries(${name}_fuzzer PRIVATE ${ARGN})
  endif()
endfunction()

shapejit_fuzzer(cache_bundle shapejit_cache)
shapejit_fuzzer(cache_entry shapejit_cache)
shapejit_fuzzer(hlo shapejit_runtime)
shapejit_fuzzer(npy shapejit_cli)
shapejit_fuzzer(tuning shapejit_tune)

# Needs no instrumentation.
add_executable(differential differential.cc)
target_link_libraries(differential PRIVATE shapejit_random_programs)

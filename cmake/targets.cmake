# The settings that every target shares, and the one-line functions that each directory calls.

add_library(shapejit_settings INTERFACE)
target_include_directories(shapejit_settings INTERFACE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/generated)
target_compile_options(shapejit_settings INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${SHAPEJIT_WERROR}>:-Werror>
  -fno-semantic-interposition -ffp-contract=off)
target_link_libraries(shapejit_settings INTERFACE fmt::fmt)
# The wheel and the GPU bundle run on systems whose libstdc++ is older than the compiler's, so programs and the Python
# module link it statically. libshapejit.so passes standard types to its callers, and must share theirs. So must the
# sanitizers, which replace its operator new.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_options(shapejit_settings INTERFACE
    $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-static-libstdc++>
    $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,MODULE_LIBRARY>:-static-libstdc++>)
endif()

# shapejit_library(NAME SOURCES file... [DEPENDS target...]) makes the object library shapejit_NAME.
function(shapejit_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPENDS")
  add_library(shapejit_${name} OBJECT ${arg_SOURCES})
  target_link_libraries(shapejit_${name} PUBLIC shapejit_settings ${arg_DEPENDS})
  # CMake passes objects only to direct users. This passes them on to every binary that depends on them.
  target_sources(shapejit_${name} INTERFACE
    $<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,OBJECT_LIBRARY>>:$<TARGET_OBJECTS:shapejit_${name}>>)
endfunction()

# shapejit_test(NAME SOURCES file... DEPENDS target...) makes the GoogleTest program NAME_test and the test NAME.
function(shapejit_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;DEPENDS")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE shapejit_settings ${arg_DEPENDS} GTest::gmock GTest::gtest_main)
  # Optimising test bodies triples their compile time, and the work is done in the libraries.
  target_compile_options(${name}_test PRIVATE -O0)
  # Most of the rest is parsing GoogleTest, which this does once.
  set_target_properties(${name}_test PROPERTIES UNITY_BUILD ON)
  add_test(NAME ${name} COMMAND ${name}_test)
  shapejit_test_environment(${name})
endfunction()

# shapejit_test_environment(NAME) gives the test NAME a cache in the build directory, and the simulated GPU.
function(shapejit_test_environment name)
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION
    SHAPEJIT_CACHE_DIR=set:${PROJECT_BINARY_DIR}/test-cache SHAPEJIT_NVRTC=unset: SHAPEJIT_VERIFY=set:1
    LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/cuda-sim)
endfunction()

# shapejit_generator_hash(TARGET) lets TARGET include "generator_hash.h". It defines SHAPEJIT_GENERATOR_HASH, a string
# that changes with any file of codegen/ or templates/.
function(shapejit_generator_hash target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/codegen/* ${PROJECT_SOURCE_DIR}/templates/*)
  set(header ${PROJECT_BINARY_DIR}/generated/generator_hash.h)
  set(script ${PROJECT_SOURCE_DIR}/cmake/generator_hash.cmake)
  add_custom_command(OUTPUT ${header} DEPENDS ${sources} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources}" -DHEADER=${header} -P ${script})
  target_sources(${target} PRIVATE ${header})
endfunction()

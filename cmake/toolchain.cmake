# Rejects a compiler that cannot build the project. Clang serves the linter, the fuzzers and the sanitizers.

if(NOT (CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 16) AND
   NOT (CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22))
  message(FATAL_ERROR "shapejit needs GCC 16 or later, or Clang 22 with that GCC's libstdc++, but ${CMAKE_CXX_COMPILER} "
    "is ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}. Set CXX to select another compiler.")
endif()

cmake_minimum_required(VERSION 3.25)
project(shapejit VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "A JIT compiler for memory-bound tensor programs")

option(SHAPEJIT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SHAPEJIT_BUILD_PYTHON "Build the Python package in python/ of the build folder (needs nanobind)" OFF)
option(SHAPEJIT_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
# The hot loops are generated at run time, so -O3 would only lengthen the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
enable_testing()

shapejit_add_folders(support ir reference cache templates codegen jit runtime runtime/ops tune cli)
if(SHAPEJIT_BUILD_PYTHON)
  shapejit_add_folders(python)
endif()
if(SHAPEJIT_BUILD_TESTS)
  shapejit_add_folders(tests examples bench)
endif()

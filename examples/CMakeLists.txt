# A project of its own, for an installed shapejit:
#
#   cmake -S examples -B build-example -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-example
cmake_minimum_required(VERSION 4.4)
project(normalise_rows LANGUAGES CXX)

find_package(shapejit 0.1 REQUIRED)

add_executable(normalise_rows normalise_rows.cc)
target_link_libraries(normalise_rows PRIVATE shapejit::shapejit)

# Programs that use only the installed interface: the public headers and the shared library.

# The public headers must stay valid C++20, since users include them from nvcc.
set(CMAKE_CXX_STANDARD 20)

add_executable(normalise_rows ${PROJECT_SOURCE_DIR}/examples/normalise_rows.cc)
target_link_libraries(normalise_rows PRIVATE shapejit::shapejit)
add_test(NAME example COMMAND normalise_rows)
shapejit_test_environment(example)

# Each block of C++ in the manual is the body of a function, and asserts what it shows.
set(manual ${PROJECT_SOURCE_DIR}/docs/cpp.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} rest)
while(rest MATCHES "```cpp\n([^`]*)```(.*)")
  string(APPEND blocks "{\n${CMAKE_MATCH_1}}\n")
  set(rest "${CMAKE_MATCH_2}")
endwhile()
configure_file(manual.cc.in manual.cpp @ONLY)
add_executable(manual ${CMAKE_CURRENT_BINARY_DIR}/manual.cpp)
target_link_libraries(manual PRIVATE shapejit::shapejit)
target_compile_options(manual PRIVATE -O0 -UNDEBUG)
add_test(NAME manual COMMAND manual WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
shapejit_test_environment(manual)

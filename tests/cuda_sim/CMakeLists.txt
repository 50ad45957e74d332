# The simulated libnvrtc and libcuda, in cuda-sim/ of the build directory. They are only for tests, and never installed.
find_package(Boost CONFIG REQUIRED COMPONENTS context)

# See image.h.
set(binary_interface hooks.h host_compiler.cc image.h nvrtc.cc prelude.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${binary_interface})
foreach(source IN LISTS binary_interface)
  file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/${source} digest)
  string(SHA256 hash "${hash}${digest}")
endforeach()
string(SUBSTRING ${hash} 0 4 hash)
math(EXPR hash "0x${hash}")
add_library(cuda_sim_arch INTERFACE)
target_compile_definitions(cuda_sim_arch INTERFACE CUDA_SIM_HASH=${hash})

add_library(cuda_sim_nvrtc SHARED host_compiler.cc nvrtc.cc)
target_link_libraries(cuda_sim_nvrtc PRIVATE PkgConfig::xxhash)
target_compile_definitions(cuda_sim_nvrtc PRIVATE
  CUDA_SIM_COMPILER="${CMAKE_CXX_COMPILER}" CUDA_SIM_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}")
set_target_properties(cuda_sim_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13)

add_library(cuda_sim_driver SHARED context_api.cc driver.cc memory.cc memory_api.cc state.cc stream_api.cc streams.cc)
target_sources(cuda_sim_driver PRIVATE global_races.cc grid.cc shared_memory.cc warp_trace.cc)
target_link_libraries(cuda_sim_driver PRIVATE Boost::context ${CMAKE_DL_LIBS})
set_target_properties(cuda_sim_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

foreach(library cuda_sim_nvrtc cuda_sim_driver)
  target_link_libraries(${library} PRIVATE cuda_sim_arch shapejit_settings)
  # The packages' checks load these beside an older libstdc++.
  target_link_options(${library} PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
  # AddressSanitizer does not know the fibers' stacks.
  target_compile_options(${library} PRIVATE -fno-sanitize=address)
  set_target_properties(${library} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda-sim CXX_VISIBILITY_PRESET hidden)
endforeach()

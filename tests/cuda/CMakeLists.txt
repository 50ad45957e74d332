# These run on the simulator under ctest, and on a real GPU under `./dev gpu-check`.
shapejit_test(cuda SOURCES capture_test.cc programs.cc runtime_test.cc skeletons_test.cc DEPENDS shapejit_test_support)
# These need the simulator.
shapejit_test(cuda_simulator SOURCES counters_test.cc driver_model_test.cc errors_test.cc faults_test.cc programs.cc
  traffic_test.cc DEPENDS cuda_sim_arch shapejit_test_support)
add_dependencies(cuda_simulator_test cuda_sim_driver cuda_sim_nvrtc)

find_package(CUDAToolkit 13 QUIET)
shapejit_test(cuda_headers SOURCES headers_test.cc)
if(CUDAToolkit_FOUND)
  target_include_directories(cuda_headers_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

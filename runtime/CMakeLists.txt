shapejit_library(runtime
  SOURCES
    array.cc
    benchmark.cc
    cpu/backend.cc
    cpu/engine.cc
    cpu/host_allocator.cc
    cpu/launch_policy.cc
    cuda/backend.cc
    cuda/buffer.cc
    cuda/driver.cc
    cuda/engine.cc
    executable.cc
    cpu/memory_pool.cc
    cpu/preemption.cc
    tuning/record_index.cc
    reference_engine.cc
    result_layout.cc
    tuning/schedules.cc
    device_arguments.cc
    system.cc
    cpu/threads.cc
    tuning/device_model.cc
    tuning/problem_id.cc
    tuning/record_store.cc
    tuning/record.cc
    warm.cc
    cpu/workspace.cc
  DEPENDS
    shapejit_cache
    shapejit_jit
    shapejit_reference
    shapejit_support
    nlohmann_json::nlohmann_json
    TBB::tbb)
set_property(SOURCE system.cc PROPERTY COMPILE_DEFINITIONS SHAPEJIT_VERSION="${PROJECT_VERSION}")
# That check reads a signature from the bytes before a function, and generated code has none.
set_property(SOURCE cpu/engine.cc PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)

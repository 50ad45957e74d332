add_executable(cache_bench cache_bench.cc)
target_link_libraries(cache_bench PRIVATE shapejit_cache benchmark::benchmark)
add_executable(call_bench call_bench.cc)
target_link_libraries(call_bench PRIVATE shapejit_ops benchmark::benchmark)

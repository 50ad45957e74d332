shapejit_test(cache
  SOURCES bundle_test.cc cache_test.cc eviction_test.cc faults_test.cc manager_test.cc options_test.cc
    signal_cleanup_test.cc fixture.cc
  DEPENDS shapejit_cache)

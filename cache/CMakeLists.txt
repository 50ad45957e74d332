shapejit_library(cache
  SOURCES bundle.cc cache.cc cache_directory.cc disk.cc entry.cc eviction.cc manager.cc memory.cc options.cc
    trusted_directory.cc
  DEPENDS shapejit_support LibArchive::LibArchive PkgConfig::xxhash Threads::Threads)

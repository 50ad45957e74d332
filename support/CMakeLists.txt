shapejit_library(support SOURCES error.cc files.cc log.cc signal_cleanup.cc DEPENDS spdlog::spdlog)

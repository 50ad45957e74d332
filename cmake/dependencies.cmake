# Every library comes from the system if it is there, and otherwise from a pinned upstream release.
#
#   fmt::fmt  spdlog::spdlog  TBB::tbb  CLI11::CLI11  nlohmann_json::nlohmann_json  shapejit::asmjit
#   LibArchive::LibArchive  PkgConfig::xxhash  GTest::gmock  GTest::gtest_main
#   Zydis::Zydis  benchmark::benchmark

include(FetchContent)

function(shapejit_dependency name repository tag)
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} SYSTEM
    FIND_PACKAGE_ARGS CONFIG GLOBAL)
  FetchContent_MakeAvailable(${name})
endfunction()

set(ASMJIT_STATIC ON)
set(SPDLOG_FMT_EXTERNAL ON)
set(TBB_TEST OFF CACHE BOOL "Build oneTBB's own tests")
set(INSTALL_GTEST OFF)

shapejit_dependency(fmt fmtlib/fmt 9.1.0)
shapejit_dependency(spdlog gabime/spdlog v1.10.0)
shapejit_dependency(TBB uxlfoundation/oneTBB v2021.8.0)
shapejit_dependency(CLI11 CLIUtils/CLI11 v2.1.2)
shapejit_dependency(nlohmann_json nlohmann/json v3.11.2)
shapejit_dependency(asmjit asmjit/asmjit 5b5b0b38775938df4d3779604ff1db60b9a9dcbf)
if(SHAPEJIT_BUILD_TESTS)
  set(BENCHMARK_ENABLE_TESTING OFF CACHE BOOL "Build Google Benchmark's own tests")
  shapejit_dependency(benchmark google/benchmark v1.7.1)
  shapejit_dependency(GTest google/googletest release-1.12.1)
endif()

find_package(Threads REQUIRED)
find_package(zydis 4 CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# The shared libarchive brings libxml2 and 30 MB of ICU into every process and every wheel. Bundles need only tar and
# gzip, so take the static one, and let the linker drop the other formats and what they refer to.
find_library(LibArchive_LIBRARY NAMES libarchive.a archive REQUIRED)
find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)
target_link_libraries(LibArchive::LibArchive INTERFACE ZLIB::ZLIB)
target_link_options(LibArchive::LibArchive INTERFACE LINKER:--gc-sections)

# Debian's AsmJit archive is position-independent except for its references to `stderr`, which stop it from linking
# into a shared object. A copy refers to a hidden variable of ours instead.
set(asmjit_copy ${PROJECT_BINARY_DIR}/libasmjit_pic.a)
add_custom_command(OUTPUT ${asmjit_copy} DEPENDS $<TARGET_FILE:asmjit::asmjit> VERBATIM
  COMMAND ${CMAKE_OBJCOPY} --redefine-sym stderr=shapejit_asmjit_stderr $<TARGET_FILE:asmjit::asmjit> ${asmjit_copy})
add_library(shapejit_asmjit_stderr STATIC ${CMAKE_CURRENT_LIST_DIR}/asmjit_stderr.cc ${asmjit_copy})
add_library(shapejit_asmjit INTERFACE)
add_library(shapejit::asmjit ALIAS shapejit_asmjit)
target_link_libraries(shapejit_asmjit INTERFACE ${asmjit_copy} shapejit_asmjit_stderr Threads::Threads)
target_compile_definitions(shapejit_asmjit INTERFACE ASMJIT_STATIC)
target_include_directories(shapejit_asmjit SYSTEM INTERFACE
  $<TARGET_PROPERTY:asmjit::asmjit,INTERFACE_INCLUDE_DIRECTORIES>)

# shapejit_install_notices(DIRECTORY COMPONENT package...) ships the licences of the libraries whose code is linked in, and
# of any other Debian packages named.
function(shapejit_install_notices directory component)
  foreach(package IN ITEMS libarchive-dev libasmjit-dev libcli11-dev libfmt-dev libspdlog-dev nlohmann-json3-dev ${ARGN})
    install(FILES /usr/share/doc/${package}/copyright RENAME ${package} OPTIONAL
      DESTINATION ${directory} COMPONENT ${component})
  endforeach()
endfunction()

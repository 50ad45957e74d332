# libshapejit.so: the objects of every directory, behind these headers. It exports what they mark SHAPEJIT_EXPORT.

file(GLOB headers CONFIGURE_DEPENDS shapejit/*.h)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set(generated ${PROJECT_BINARY_DIR}/generated)

add_library(shapejit_shared SHARED)
add_library(shapejit::shapejit ALIAS shapejit_shared)
include(GenerateExportHeader)
generate_export_header(shapejit_shared BASE_NAME SHAPEJIT EXPORT_FILE_NAME ${generated}/shapejit/export.h)
target_sources(shapejit_shared PUBLIC FILE_SET HEADERS BASE_DIRS . ${generated}
  FILES ${headers} ${generated}/shapejit/export.h)
target_compile_features(shapejit_shared PUBLIC cxx_std_20)
target_link_libraries(shapejit_shared PRIVATE shapejit_ops shapejit_tune)
target_link_options(shapejit_shared PRIVATE LINKER:--version-script=${exports}
  # Worker threads and thread-local destructors outlive a dlclose.
  LINKER:-z,nodelete)
# Before 1.0, each minor release may change the interface.
set_target_properties(shapejit_shared PROPERTIES OUTPUT_NAME shapejit EXPORT_NAME shapejit LINK_DEPENDS ${exports}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

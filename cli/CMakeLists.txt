shapejit_library(cli
  SOURCES array_files.cc cache_commands.cc commands.cc npy.cc progress_bar.cc table.cc tune_command.cc
  DEPENDS shapejit_tune nlohmann_json::nlohmann_json)

add_executable(shapejit_command main.cc)
target_link_libraries(shapejit_command PRIVATE shapejit_cli CLI11::CLI11)
set_target_properties(shapejit_command PROPERTIES OUTPUT_NAME shapejit RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# It only declares flags, and optimising CLI11 takes longer than any other file.
target_compile_options(shapejit_command PRIVATE -O0)

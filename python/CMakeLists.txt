find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(shapejit_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN shapejit
  module.cc argument.cc callable.cc interpreter.cc invocation.cc numpy_array.cc op_call.cc ops.cc tune.cc)
target_link_libraries(shapejit_python PRIVATE shapejit_ops shapejit_tune Python::NumPy)
# Export the entry point alone, so that calls inside are direct and nothing clashes with another extension.
target_link_options(shapejit_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# With links to the Python sources beside it, PYTHONPATH=BUILD/python imports the package without installing it.
set(package ${CMAKE_CURRENT_BINARY_DIR}/shapejit)
set_target_properties(shapejit_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/shapejit shapejit/*.py*)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/shapejit/${source} ${package}/${source} SYMBOLIC)
endforeach()

if(SKBUILD)
  # The `cuda` extra puts NVRTC in site-packages. The command is in bin/, unless auditwheel has moved it there too.
  set(nvrtc nvidia/cu13/lib)
  set(site_packages lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages)
  set_property(TARGET shapejit_python shapejit_command PROPERTY INSTALL_RPATH $ORIGIN/../${nvrtc})
  set_property(TARGET shapejit_command APPEND PROPERTY INSTALL_RPATH $ORIGIN/../${site_packages}/${nvrtc})
  install(TARGETS shapejit_python DESTINATION shapejit COMPONENT wheel)
  install(TARGETS shapejit_command DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  set(notices ${SKBUILD_METADATA_DIR}/licenses/notices)
  shapejit_install_notices(${notices} wheel libtbb-dev libxxhash-dev libzycore-dev libzydis-dev)
endif()
if(SHAPEJIT_BUILD_TESTS)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest -q WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_property(TEST python PROPERTY ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}
    SHAPEJIT_VERIFY=1 SHAPEJIT_CUDA_SIM=${PROJECT_BINARY_DIR}/cuda-sim
    SHAPEJIT_COMMAND=$<TARGET_FILE:shapejit_command> SHAPEJIT_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
endif()

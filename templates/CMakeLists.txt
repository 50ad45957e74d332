file(GLOB sources CONFIGURE_DEPENDS *.cuh)
add_custom_command(OUTPUT templates.cc DEPENDS ${sources} embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources}" -DOUTPUT=templates.cc -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
shapejit_library(templates SOURCES ${CMAKE_CURRENT_BINARY_DIR}/templates.cc)

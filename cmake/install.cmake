# What `cmake --install` and the .deb hold. The wheel's rules are in python/.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(config_directory ${CMAKE_INSTALL_LIBDIR}/cmake/shapejit)
install(TARGETS shapejit_command)
install(TARGETS shapejit_shared EXPORT shapejit FILE_SET HEADERS INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT shapejit NAMESPACE shapejit:: FILE shapejitConfig.cmake DESTINATION ${config_directory})
write_basic_package_version_file(shapejitConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/shapejitConfigVersion.cmake DESTINATION ${config_directory})
install(FILES LICENSE TYPE DOC RENAME copyright)
shapejit_install_notices(${CMAKE_INSTALL_DOCDIR}/notices Unspecified)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The shapejit authors")
  set(CPACK_PACKAGE_DESCRIPTION "The shapejit command, and the C++ library with its headers and CMake package.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  include(CPack)
endif()

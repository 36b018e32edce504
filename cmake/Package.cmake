# The programs find each other in one folder, so only a link to the CLI goes on PATH.
install(
  TARGETS carrel carreld carrel-launcher carrel-guest carrel-content carrel-connect carrel-host
  RUNTIME DESTINATION lib/carrel
  COMPONENT programs)
file(CREATE_LINK ../lib/carrel/carrel ${PROJECT_BINARY_DIR}/carrel-link SYMBOLIC)
install(
  FILES ${PROJECT_BINARY_DIR}/carrel-link
  DESTINATION bin
  RENAME carrel
  COMPONENT programs)
# Made by scripts/console.sh.
install(
  DIRECTORY ${PROJECT_SOURCE_DIR}/build/console/
  DESTINATION lib/carrel/console
  COMPONENT programs)

install(FILES README.md DESTINATION share/doc/carrel)
install(DIRECTORY docs DESTINATION share/doc/carrel)
install(
  FILES LICENSE
  DESTINATION share/doc/carrel
  RENAME copyright)
install(FILES deploy/apparmor/carrel DESTINATION share/carrel/apparmor)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Carrel maintainers <carrel@localhost>")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Runs commands in isolated Linux sandboxes, from a command line or over MCP.
It needs no container engine and no root.")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/deploy/debian/postinst
                                       ${PROJECT_SOURCE_DIR}/deploy/debian/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)

# The programs find each other in one folder, so only a link to the CLI goes on PATH.
install(
  TARGETS carrel carreld carrel-launcher carrel-guest carrel-content carrel-connect carrel-host
  RUNTIME DESTINATION lib/carrel)
file(CREATE_LINK ../lib/carrel/carrel ${PROJECT_BINARY_DIR}/carrel-link SYMBOLIC)
install(
  FILES ${PROJECT_BINARY_DIR}/carrel-link
  DESTINATION bin
  RENAME carrel)
# Made by scripts/console.sh.
install(
  DIRECTORY ${PROJECT_SOURCE_DIR}/build/console/
  DESTINATION lib/carrel/console)

# The CLI writes its own manual pages.
install(
  CODE "execute_process(COMMAND $<TARGET_FILE:carrel> __manual
          \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/share/man/man1\" COMMAND_ERROR_IS_FATAL ANY)")
install(
  FILES deploy/completions/carrel.bash
  DESTINATION share/bash-completion/completions
  RENAME carrel)
install(FILES deploy/completions/carrel.fish DESTINATION share/fish/vendor_completions.d)
# Debian's zsh reads the first under /usr, and every zsh the second under /usr/local.
install(FILES deploy/completions/_carrel DESTINATION share/zsh/vendor-completions)
install(FILES deploy/completions/_carrel DESTINATION share/zsh/site-functions)
install(FILES deploy/systemd/user/carrel.service DESTINATION share/systemd/user)

install(FILES README.md DESTINATION share/doc/carrel)
install(DIRECTORY docs DESTINATION share/doc/carrel)
install(
  FILES LICENSE
  DESTINATION share/doc/carrel
  RENAME copyright)
install(FILES deploy/apparmor/carrel DESTINATION share/carrel/apparmor)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_FILE_NAME carrel-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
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

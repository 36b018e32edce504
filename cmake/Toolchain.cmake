# Compiler and linker settings for every target.

find_program(CCACHE ccache)
if(CCACHE)
  # With paths made relative, every clone shares one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
                                  CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=pch_defines,time_macros
                                  ${CCACHE})
  # Without this, ccache cannot see a precompiled header.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers -fstack-protector-strong -ffunction-sections
                    -fdata-sections)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(LINKER:--as-needed LINKER:--gc-sections LINKER:-z,relro LINKER:-z,now)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 raises these falsely: in std::string, in std::optional, and in Asio's coroutine frames.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized -Wno-mismatched-new-delete)
endif()
if(CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\." AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Only with the compiler that CI uses: a newer one's warnings must not stop a user's build.
  add_compile_options(-Werror)
endif()

if(CARREL_SANITIZE STREQUAL "thread")
  # The sanitizer does not see Asio's fences. That could make it report more, but never less.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endif()
if(CARREL_SANITIZE)
  set(CARREL_SANITIZERS -fsanitize=${CARREL_SANITIZE} -fno-sanitize-recover=all)
else()
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()

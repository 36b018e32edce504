cmake_minimum_required(VERSION 3.25)
project(
  carrel
  VERSION 0.1.0
  DESCRIPTION "A Linux sandbox for every conversation with an AI agent"
  LANGUAGES CXX)

set(CARREL_SANITIZE "" CACHE STRING "The value for -fsanitize=, if any")
option(CARREL_DEVELOPER "Build the tests and the benchmark" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/Toolchain.cmake)
include(cmake/Layers.cmake)
include(cmake/Embed.cmake)

add_subdirectory(src)
include(cmake/Package.cmake)

if(CARREL_DEVELOPER)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
# Every developer's build configures the fuzzer, so that CI notices when one of its sources moves.
if(CARREL_DEVELOPER OR CARREL_SANITIZE MATCHES fuzzer)
  add_subdirectory(tests/fuzz EXCLUDE_FROM_ALL)
endif()

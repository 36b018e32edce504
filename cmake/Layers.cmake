# Each layer of src/ is one library, and may use only the layers that it names.

# Compiles a folder's sources several at a time, as one file. Most of a compilation goes on the
# standard library's templates, which those sources then share. The linter reads a whole folder that
# way, so no two files of a folder may give a private name two meanings.
function(carrel_join_folders target)
  # A larger group builds quicker from cold, and slower after a change.
  set(group_size 12)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # This warning takes every included source for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    file(GLOB siblings ${folder}/*.cpp)
    list(LENGTH siblings count)
    list(FIND siblings ${source} index)
    math(EXPR group "${index} * ((${count} + ${group_size} - 1) / ${group_size}) / ${count}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name}${group})
  endforeach()
endfunction()

# The daemon spends its time in the kernel, and -O1 compiles it a quarter quicker.
function(carrel_compile_as_daemon target)
  if(NOT CARREL_SANITIZE)
    # At that level, g++ 12 raises this warning falsely in std::string.
    target_compile_options(${target} PRIVATE -O1 $<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overflow>)
  endif()
  get_property(owner GLOBAL PROPERTY CARREL_PRECOMPILED_BY)
  if(owner)
    target_precompile_headers(${target} REUSE_FROM ${owner})
  else()
    set_property(GLOBAL PROPERTY CARREL_PRECOMPILED_BY ${target})
    target_precompile_headers(${target} PRIVATE <utility> <algorithm> <chrono> <deque> <expected>
      <functional> <map> <memory> <optional> <random> <ranges> <set> <span> <string> <variant> <vector>
      <boost/asio/awaitable.hpp> <boost/json.hpp>)
  endif()
endfunction()

# carrel_layer(FOLDER [DAEMON] [USES layer...] [LIBRARIES library...])
# Other layers know it by the last part of FOLDER.
function(carrel_layer folder)
  cmake_parse_arguments(arg "DAEMON" "" "USES;LIBRARIES" ${ARGN})
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM arg_USES PREPEND carrel_)
  set(library carrel_${name})
  if(sources)
    set(scope PUBLIC)
    add_library(${library} STATIC ${sources})
    carrel_join_folders(${library} ${sources})
  else()
    set(scope INTERFACE)
    add_library(${library} INTERFACE)
  endif()
  if(arg_DAEMON)
    carrel_compile_as_daemon(${library})
  endif()
  target_link_libraries(${library} ${scope} ${arg_USES} ${arg_LIBRARIES})
  target_compile_options(${library} ${scope} ${CARREL_SANITIZERS})
  target_link_options(${library} ${scope} ${CARREL_SANITIZERS})

  # src/ itself is on no include path. A layer is reached through a folder that links to it alone,
  # so including a header from a layer above does not compile.
  set(view ${PROJECT_BINARY_DIR}/views/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)
  target_include_directories(${library} ${scope} ${view})
endfunction()

# carrel_program(NAME FOLDER_IN_PROGRAMS [STATIC])
function(carrel_program name folder)
  cmake_parse_arguments(arg "STATIC" "" "" ${ARGN})
  add_executable(${name} programs/${folder}/main.cpp)
  target_link_libraries(${name} PRIVATE carrel_${folder})
  if(arg_STATIC AND NOT CARREL_SANITIZE)
    target_link_options(${name} PRIVATE -static)
  else()
    target_link_options(${name} PRIVATE -pie)
  endif()
endfunction()

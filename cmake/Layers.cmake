# Each folder of src/ is one library, and may use only the layers that it names.

# Compiles each folder as one file, which spares parsing the same headers again and again. The linter
# reads them that way too, so no two files of a folder may give a private name two meanings.
function(carrel_join_folders target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # It takes every included source for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# carrel_layer(NAME [USES layer...] [LIBRARIES library...])
function(carrel_layer name)
  cmake_parse_arguments(arg "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(carrel_${name} STATIC ${sources})
  # The small static programs must be able to take single files of the layers that they use.
  if(CARREL_JOIN_FOLDERS OR NOT name MATCHES "^(base|core|wire)$")
    carrel_join_folders(carrel_${name} ${sources})
  endif()
  list(TRANSFORM arg_USES PREPEND carrel_)
  target_link_libraries(carrel_${name} PUBLIC ${arg_USES} ${arg_LIBRARIES})
  target_compile_options(carrel_${name} PUBLIC ${CARREL_SANITIZERS})
  target_link_options(carrel_${name} PUBLIC ${CARREL_SANITIZERS})

  # src/ itself is on no include path. A layer is reached through a folder that links to it alone,
  # so including a header from a layer above does not compile.
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${view}/${name} SYMBOLIC)
  target_include_directories(carrel_${name} PUBLIC ${view})
endfunction()

# carrel_program(NAME LAYER [STATIC])
function(carrel_program name layer)
  cmake_parse_arguments(arg "STATIC" "" "" ${ARGN})
  add_executable(${name} ${layer}/main.cpp)
  target_link_libraries(${name} PRIVATE carrel_${layer})
  if(arg_STATIC AND NOT CARREL_SANITIZE)
    target_link_options(${name} PRIVATE -static)
  else()
    target_link_options(${name} PRIVATE -pie)
  endif()
endfunction()

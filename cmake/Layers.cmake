# Each folder of src/ is one library, and may use only the layers that it names.

# carrel_layer(NAME [USES layer...] [LIBRARIES library...])
function(carrel_layer name)
  cmake_parse_arguments(arg "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(carrel_${name} STATIC ${sources})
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

find_package(OpenSSL 3 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(carrel-bench ${sources})
carrel_join_folders(carrel-bench ${sources})
target_link_libraries(carrel-bench PRIVATE carrel_base OpenSSL::SSL)
set_target_properties(carrel-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)

add_executable(carrel-bench main.cpp measure.cpp install.cpp server_rows.cpp boundary_rows.cpp
                            tool_rows.cpp turn_rows.cpp e2b_rows.cpp ssh_rows.cpp)
target_link_libraries(carrel-bench PRIVATE carrel_base)
set_target_properties(carrel-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)

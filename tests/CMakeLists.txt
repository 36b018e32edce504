find_package(GTest REQUIRED)
find_library(RAPIDCHECK rapidcheck REQUIRED)
find_library(BROTLI_ENCODER brotlienc REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp unit/*/*.cpp fuzz/*_targets.cpp)
add_executable(carrel-unit-tests ${sources})
carrel_join_folders(carrel-unit-tests ${sources})
target_link_libraries(carrel-unit-tests PRIVATE carrel_frontends carrel_content GTest::gmock GTest::gtest_main ${RAPIDCHECK} ${BROTLI_ENCODER})
target_compile_definitions(carrel-unit-tests PRIVATE CARREL_HARNESSES="${PROJECT_SOURCE_DIR}/harnesses")
# Optimising the tests' own code only makes the build slower.
target_compile_options(carrel-unit-tests PRIVATE -O0 -U_FORTIFY_SOURCE)
set_target_properties(carrel-unit-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                   ${PROJECT_BINARY_DIR}/tools)

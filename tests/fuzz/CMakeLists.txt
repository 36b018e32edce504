# Single files of the upper layers, which would take many minutes to build whole.
set(parsers frontends/e2b/form frontends/e2b/message_reader programs/content/layer_path
            programs/content/work services/builds/build_plan
            services/builds/dockerfile services/builds/stage_state services/builds/words
            services/environments/devcontainer egress/echo_filter egress/websocket_filter)
list(TRANSFORM parsers REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0.cpp")
add_executable(carrel-fuzz main.cpp network_targets.cpp stream_targets.cpp text_targets.cpp ${parsers})
target_include_directories(carrel-fuzz PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(carrel-fuzz PRIVATE carrel_protocol carrel_json carrel_net)
target_link_options(carrel-fuzz PRIVATE -fsanitize=fuzzer)
# The linter reads these sources through their other targets.
set_target_properties(carrel-fuzz PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_executable(qbench main.c case_limits.c command.c measure.c report_json.c report_text.c samples.c shapes.c)
target_link_libraries(qbench PRIVATE qrt_cases qrt_limits_objects PkgConfig::JANSSON)

add_library(qrt_tool_model_inputs STATIC generate.c input_files.c lookups.c probe.c sizes.c text.c)
target_link_libraries(qrt_tool_model_inputs PUBLIC qrt_tool_common PkgConfig::JANSSON)

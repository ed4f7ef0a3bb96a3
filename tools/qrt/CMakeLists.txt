file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(qrt_cli ${sources})
set_target_properties(qrt_cli PROPERTIES OUTPUT_NAME qrt)
target_link_libraries(qrt_cli PRIVATE qrt_tool_model_inputs m)

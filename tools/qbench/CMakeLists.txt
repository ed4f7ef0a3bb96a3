file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(qbench ${sources})
target_link_libraries(qbench PRIVATE qrt_cases qrt_limits_objects qrt_tool_model_inputs Threads::Threads m)

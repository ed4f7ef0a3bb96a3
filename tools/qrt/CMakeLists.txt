add_executable(qrt_cli devices.c grid.c inspect.c main.c progress.c quantize.c runs.c selection.c)
set_target_properties(qrt_cli PROPERTIES OUTPUT_NAME qrt)
target_link_libraries(qrt_cli PRIVATE qrt_tool_common qrt::qrt m)

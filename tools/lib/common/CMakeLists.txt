add_library(qrt_tool_common STATIC cli.c grid.c text.c)
target_link_libraries(qrt_tool_common PUBLIC qrt::qrt)

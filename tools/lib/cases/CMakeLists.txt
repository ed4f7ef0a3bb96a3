file(GLOB sources CONFIGURE_DEPENDS *.c ops/*.c)
add_library(qrt_cases STATIC ${sources})
target_include_directories(qrt_cases PUBLIC .. ../..)
target_link_libraries(qrt_cases PUBLIC qrt_tool_common m)
target_include_directories(qrt_cases PRIVATE ${PROJECT_SOURCE_DIR}/host) # For ops/list.h.

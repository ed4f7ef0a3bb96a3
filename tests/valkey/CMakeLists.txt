# The library's sources are built in, so that the linker can route their allocations to the test.
get_target_property(sources qrt_valkey SOURCES)
add_executable(test_valkey test_valkey.c ${sources})
target_include_directories(test_valkey PRIVATE ${PROJECT_SOURCE_DIR}/tools/valkey/include)
target_link_libraries(test_valkey PRIVATE unit_support PkgConfig::HIREDIS)
target_link_options(test_valkey PRIVATE LINKER:--wrap=calloc,--wrap=realloc)
add_test(NAME test_valkey COMMAND test_valkey)

option(QRT_FUZZ "Build the libFuzzer harnesses, which need clang" OFF)
if(NOT QRT_FUZZ)
  return()
endif()

add_link_options(-fsanitize=fuzzer)

# Tracing the comparisons of loops over elements teaches the fuzzer nothing, and takes most of its time.
add_compile_options(-fno-sanitize-coverage=trace-cmp)
file(GLOB_RECURSE kernels ${PROJECT_SOURCE_DIR}/cpu_kernels/*.c)
set_property(SOURCE ${kernels} TARGET_DIRECTORY qrt_objects APPEND PROPERTY COMPILE_OPTIONS
             -fno-sanitize-coverage=trace-cmp)

add_executable(fuzz_file fuzz_file.c)
target_include_directories(fuzz_file PRIVATE ${PROJECT_SOURCE_DIR}/host)
target_link_libraries(fuzz_file PRIVATE qrt::qrt_static PkgConfig::JANSSON PkgConfig::XXHASH)
target_compile_definitions(fuzz_file PRIVATE QRT_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")

add_executable(fuzz_ops fuzz_ops.c calls.c table_calls.c choices.c harness.c)
target_link_libraries(fuzz_ops PRIVATE qrt_objects qrt_cases)
target_link_options(fuzz_ops PRIVATE LINKER:--wrap=mmap64,--as-needed)

add_executable(fuzz_graph fuzz_graph.c graphs.c tamper.c table_calls.c choices.c harness.c)
target_link_libraries(fuzz_graph PRIVATE qrt_objects qrt_cases)
target_link_options(fuzz_graph PRIVATE LINKER:--wrap=mmap64,--wrap=fsync,--as-needed)

add_library(conformance_support STATIC support.c)
target_link_libraries(conformance_support PUBLIC qrt_conform PkgConfig::CMOCKA)
target_compile_definitions(conformance_support PUBLIC $<$<BOOL:${QRT_OPENCL}>:QRT_HAVE_OPENCL>)

add_executable(test_conformance test_conformance.c)
target_link_libraries(test_conformance PRIVATE conformance_support)
target_compile_definitions(test_conformance PRIVATE QCONFORM="$<TARGET_FILE:qconform>")
add_test(NAME conformance_host COMMAND test_conformance host)
set_tests_properties(conformance_host PROPERTIES COST 50)
if(QRT_OPENCL)
  add_test(NAME conformance_opencl COMMAND test_conformance opencl)
  # It starts first, since most of the whole run goes on compiling its kernels.
  set_tests_properties(conformance_opencl PROPERTIES COST 100)
endif()

# The linker puts the wrong kernels in, so the library needs no hook.
add_executable(test_wrong_kernels test_wrong_kernels.c wrong_cpu.c)
target_link_libraries(test_wrong_kernels PRIVATE qrt_objects conformance_support)
set(wrapped qrt_choose_kernels qrt_tensor_wrap qrt_registry_get)
if(QRT_OPENCL)
  target_sources(test_wrong_kernels PRIVATE wrong_opencl.c)
  list(APPEND wrapped clCreateProgramWithSource clCreateBuffer CLBlastSgemmWithTempBuffer)
endif()
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(test_wrong_kernels PRIVATE ${wrapped})
add_test(NAME conformance_wrong_kernels COMMAND test_wrong_kernels)

add_executable(test_tools test_tools.c)
target_link_libraries(test_tools PRIVATE conformance_support PkgConfig::JANSSON)
target_compile_definitions(test_tools PRIVATE QCONFORM="$<TARGET_FILE:qconform>"
                                              QBENCH="$<TARGET_FILE:qbench>")
add_dependencies(test_tools qconform qbench)
add_test(NAME conformance_tools COMMAND test_tools)

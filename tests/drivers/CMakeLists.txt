# For tools/compile_kernels.py. Its own OpenCL functions stand before the loader's.
add_executable(list_programs list_programs.c)
target_compile_definitions(list_programs PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(list_programs PRIVATE qrt_cases OpenCL::OpenCL PkgConfig::JANSSON ${CMAKE_DL_LIBS})

# The linker routes the library's allocations and driver calls through injection.c.
add_executable(test_faults test_faults.c injection.c)
target_link_libraries(test_faults PRIVATE unit_support)
set(wrapped malloc calloc aligned_alloc free)
if(QRT_OPENCL)
  target_sources(test_faults PRIVATE injection_opencl.c)
  target_link_libraries(test_faults PRIVATE OpenCL::OpenCL)
  list(APPEND wrapped clCreateBuffer clRetainMemObject clReleaseMemObject clCreateCommandQueue
       clCreateKernel clEnqueueWriteBuffer clEnqueueReadBuffer clEnqueueNDRangeKernel clFinish)
endif()
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(test_faults PRIVATE ${wrapped})
add_test(NAME test_faults COMMAND test_faults)

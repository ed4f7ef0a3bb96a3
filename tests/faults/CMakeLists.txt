# The linker routes the library's allocations and driver calls through the injection files.
add_library(injection OBJECT injection.c sweep.c)
target_link_libraries(injection PUBLIC unit_support)
set(wrapped malloc calloc aligned_alloc free mmap64 munmap)
set(programs test_batcher_faults test_faults test_memory test_steady test_model_files test_row_source_faults test_quantizer_faults test_sweeps)
if(QRT_OPENCL)
  target_sources(injection PRIVATE injection_opencl.c)
  target_link_libraries(injection PUBLIC OpenCL::OpenCL)
  list(APPEND programs test_devices)
  list(APPEND wrapped clBuildProgram clCreateBuffer clCreateCommandQueue clCreateContext
       clCreateKernel clCreateProgramWithBinary clCreateProgramWithSource
       clEnqueueBarrierWithWaitList clEnqueueFillBuffer clEnqueueMapBuffer
       clEnqueueMarkerWithWaitList clEnqueueNDRangeKernel clEnqueueReadBuffer clEnqueueWriteBuffer
       clFinish clFlush clGetEventInfo clReleaseCommandQueue clReleaseContext clReleaseEvent
       clReleaseKernel clReleaseMemObject clReleaseProgram clRetainMemObject clSetKernelArg)
endif()
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)
target_link_options(injection PUBLIC ${wrapped})

foreach(name ${programs})
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE injection)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endforeach()

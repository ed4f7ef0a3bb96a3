add_library(qrt_limits_objects OBJECT limits.c host.c multiply.c)
set_target_properties(qrt_limits_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(qrt_limits_objects PUBLIC Threads::Threads)
if(QRT_OPENCL)
  target_sources(qrt_limits_objects PRIVATE opencl.c)
  target_compile_definitions(qrt_limits_objects PRIVATE QRT_HAVE_OPENCL CL_TARGET_OPENCL_VERSION=120)
  target_link_libraries(qrt_limits_objects PUBLIC OpenCL::OpenCL)
endif()

# qbench links the objects. This library is for ctypes.
add_library(qrt_limits SHARED)
target_link_libraries(qrt_limits PRIVATE qrt_limits_objects)

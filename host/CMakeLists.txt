set(root ${PROJECT_SOURCE_DIR})
file(GLOB sources CONFIGURE_DEPENDS
     core/*.c graph/*.c graph/*/*.c io/*.c ops/*.c quant/*.c runtime/*.c runtime/*/*.c
     backends/entries.c backends/cpu_launch/*.c backends/reference/*.c backends/cpu/*.c ${root}/cpu_kernels/*.c ${root}/cpu_kernels/reference/*.c)
add_library(qrt_objects OBJECT ${sources})
# Lets GCC vectorize their loops over channels and keys. The results are the same.
set_source_files_properties(quant/observer_qparams.c quant/equalization.c ${root}/cpu_kernels/attention_mask.c
                            PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
set(dependencies PkgConfig::JANSSON Threads::Threads m)

# Inlined, xxHash has no symbols for another copy in the app to replace.
target_compile_definitions(qrt_objects PUBLIC XXH_INLINE_ALL)
target_include_directories(qrt_objects SYSTEM PUBLIC ${XXHASH_INCLUDE_DIRS})

include(${root}/cmake/vector_kernels.cmake)

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # On Arm, xxHash 0.8.1 reads through a union that breaks the aliasing rules once it is inlined.
  target_compile_definitions(qrt_objects PUBLIC XXH_FORCE_MEMORY_ACCESS=0)
endif()

if(QRT_OPENCL)
  file(GLOB opencl_sources CONFIGURE_DEPENDS backends/opencl/*.c)
  file(GLOB kernels CONFIGURE_DEPENDS ${root}/cl_kernels/* ${root}/cpu_kernels/row_fit.h
       ${root}/cpu_kernels/functions.h ${root}/cpu_kernels/key_buckets.h ${root}/cpu_kernels/cells.h)
  add_custom_command(
    OUTPUT cl_sources.c
    COMMAND ${CMAKE_COMMAND} "-DKERNELS=${kernels}" -DOUTPUT=cl_sources.c
            -P ${root}/cmake/embed_kernels.cmake
    DEPENDS ${kernels} ${root}/cmake/embed_kernels.cmake
    VERBATIM)
  target_sources(qrt_objects PRIVATE ${opencl_sources} ${CMAKE_CURRENT_BINARY_DIR}/cl_sources.c)
  target_compile_definitions(qrt_objects PUBLIC QRT_HAVE_OPENCL CL_TARGET_OPENCL_VERSION=120)
  list(APPEND dependencies PkgConfig::CLBLAST OpenCL::OpenCL ${CMAKE_DL_LIBS})
else()
  target_sources(qrt_objects PRIVATE backends/without_opencl.c)
endif()

set_target_properties(qrt_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(qrt_objects PUBLIC include . ${root})
target_compile_definitions(qrt_objects PRIVATE QRT_VERSION="${PROJECT_VERSION}")
target_compile_options(qrt_objects PRIVATE -fno-semantic-interposition)
target_link_libraries(qrt_objects PUBLIC ${dependencies})

add_library(qrt SHARED $<TARGET_OBJECTS:qrt_objects>)
add_library(qrt_static STATIC $<TARGET_OBJECTS:qrt_objects>)
set_target_properties(qrt PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(qrt_static PROPERTIES OUTPUT_NAME qrt)
target_link_options(qrt PRIVATE LINKER:-Bsymbolic-functions,--exclude-libs,ALL,--as-needed)

include(${root}/cmake/private_jansson.cmake)

foreach(target qrt qrt_static)
  add_library(qrt::${target} ALIAS ${target})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE "$<BUILD_INTERFACE:${dependencies}>")
endforeach()

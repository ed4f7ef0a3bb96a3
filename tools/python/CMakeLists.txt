# Lays out an importable package in ${PROJECT_BINARY_DIR}/python/qrt.
set(package ${PROJECT_BINARY_DIR}/python/qrt)

file(GLOB sources CONFIGURE_DEPENDS src/*.c)
add_library(qrt_python MODULE ${sources})
target_link_libraries(qrt_python PRIVATE qrt::qrt Python::Module Threads::Threads
                      $<TARGET_NAME_IF_EXISTS:qrt_valkey>)
target_include_directories(qrt_python SYSTEM PRIVATE ${QRT_DLPACK_INCLUDE_DIR})
target_include_directories(qrt_python PRIVATE ${PROJECT_SOURCE_DIR}/host) # For ops/list.h.
target_compile_definitions(qrt_python PRIVATE Py_LIMITED_API=0x030B0000)
# Python's type slots hold functions as void *, which POSIX allows and ISO C does not.
target_compile_options(qrt_python PRIVATE -Wno-pedantic)
set_target_properties(qrt_python PROPERTIES PREFIX "" OUTPUT_NAME _qrt SUFFIX .abi3.so
                                            LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)

file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/qrt
     qrt/*.py qrt/*.pyi qrt/py.typed)
foreach(file IN LISTS package_files)
  configure_file(qrt/${file} ${package}/${file} COPYONLY)
endforeach()

# Each test_NAME.c is one program. It links the static library, so it can reach internals too.
file(GLOB support CONFIGURE_DEPENDS support*.c)
add_library(unit_support STATIC ${support})
target_include_directories(unit_support PUBLIC ${PROJECT_SOURCE_DIR}/host ${PROJECT_SOURCE_DIR})
target_compile_definitions(unit_support PUBLIC
                           $<TARGET_PROPERTY:qrt_objects,INTERFACE_COMPILE_DEFINITIONS>)
target_compile_definitions(unit_support PUBLIC QRT_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data"
                                              QRT_TEST_VERSION="${PROJECT_VERSION}")
target_link_libraries(unit_support PUBLIC qrt::qrt_static PkgConfig::CMOCKA m)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
if(NOT QRT_OPENCL)
  list(FILTER tests EXCLUDE REGEX "/test_(opencl_assembly|opencl_clblast|opencl_drivers|program_cache)\\.c$")
endif()
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE unit_support)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

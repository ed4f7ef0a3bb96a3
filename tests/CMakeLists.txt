set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES
             ${CMAKE_CURRENT_SOURCE_DIR}/no_user_cache.cmake)
target_sources(PkgConfig::CMOCKA INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/no_user_cache.c)
add_subdirectory(unit)
add_subdirectory(cli)
add_subdirectory(fuzz)
add_subdirectory(conformance)
add_subdirectory(faults)
add_subdirectory(soak)

# libqrt_valkey. Like the tools, it uses libqrt's public headers only.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(qrt_valkey SHARED ${sources})
add_library(qrt::qrt_valkey ALIAS qrt_valkey)
set_target_properties(qrt_valkey PROPERTIES VERSION ${PROJECT_VERSION}
                                            SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH $ORIGIN)
target_include_directories(qrt_valkey PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(qrt_valkey SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})
target_compile_definitions(qrt_valkey PRIVATE XXH_INLINE_ALL XXH_FORCE_MEMORY_ACCESS=0
                           INTERFACE QRT_HAVE_VALKEY)
target_link_libraries(qrt_valkey PUBLIC qrt::qrt PRIVATE PkgConfig::HIREDIS Threads::Threads m)
target_link_options(qrt_valkey PRIVATE LINKER:--as-needed)

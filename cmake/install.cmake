# The install tree. Every path in it is relative, so that it can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
include(cmake/notices.cmake)

# What libqrt.a needs, by name, so that users of the shared library need no development packages.
set(static_dependencies pthread m)
if(NOT QRT_JANSSON_ARCHIVE)
  list(PREPEND static_dependencies jansson)
endif()
if(QRT_OPENCL)
  list(PREPEND static_dependencies clblast OpenCL ${CMAKE_DL_LIBS})
endif()
target_link_libraries(qrt_static INTERFACE "$<INSTALL_INTERFACE:${static_dependencies}>")

install(TARGETS qrt qrt_static EXPORT qrt INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY host/include/qrt TYPE INCLUDE)
if(QRT_VALKEY)
  install(TARGETS qrt_valkey EXPORT qrt)
  install(DIRECTORY tools/valkey/include/qrt TYPE INCLUDE)
  configure_file(cmake/qrt-valkey.pc.in pkgconfig/qrt-valkey.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/pkgconfig/qrt-valkey.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
qrt_install_library_notices(${CMAKE_INSTALL_DATAROOTDIR}/doc/qrt/licenses)

if(QRT_TOOLS)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(${QRT_COMMANDS} PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS ${QRT_COMMANDS})
  # Under lib whatever the system calls that, so that one --backend-directory fits everywhere.
  file(RELATIVE_PATH backend_to_lib ${CMAKE_INSTALL_PREFIX}/lib/triton/qrt ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(triton_qrt PROPERTIES INSTALL_RPATH $ORIGIN/${backend_to_lib})
  install(TARGETS triton_qrt LIBRARY DESTINATION lib/triton/qrt)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/qrt)
install(EXPORT qrt NAMESPACE qrt:: FILE qrtConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(qrtConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/qrtConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_dependencies " -l" private_libs)
# A program must record where libqrt.so is, unless that is under /usr, where the loader looks and
# distributions forbid an rpath. The prefix is known only at install time, so both files are made.
set(rpath "")
configure_file(cmake/qrt.pc.in pkgconfig/system/qrt.pc @ONLY)
set(rpath " -Wl,-rpath,\${libdir}")
configure_file(cmake/qrt.pc.in pkgconfig/private/qrt.pc @ONLY)
install(CODE [[
  set(qrt_prefix_kind private)
  if(CMAKE_INSTALL_PREFIX STREQUAL "/usr")
    set(qrt_prefix_kind system)
  endif()]])
install(FILES ${PROJECT_BINARY_DIR}/pkgconfig/\${qrt_prefix_kind}/qrt.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The qrt project")
  set(CPACK_PACKAGE_DESCRIPTION "Libraries, headers and commands of the qrt runtime.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "opencl-icd, ocl-icd-opencl-dev, libclblast-dev")
  include(CPack)
endif()

# The install tree. Every path in it is relative, so that it can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# What libqrt.a needs, by name, so that users of the shared library need no development packages.
set(static_dependencies jansson pthread m)
if(QRT_OPENCL)
  list(PREPEND static_dependencies clblast OpenCL)
endif()
target_link_libraries(qrt_static INTERFACE "$<INSTALL_INTERFACE:${static_dependencies}>")

install(TARGETS qrt qrt_static EXPORT qrt INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY host/include/qrt TYPE INCLUDE)

if(QRT_TOOLS)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(${QRT_COMMANDS} PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  install(TARGETS ${QRT_COMMANDS})
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/qrt)
install(EXPORT qrt NAMESPACE qrt:: FILE qrtConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(qrtConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/qrtConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_dependencies " -l" private_libs)
configure_file(cmake/qrt.pc.in qrt.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/qrt.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The qrt project")
  set(CPACK_PACKAGE_DESCRIPTION "Libraries, headers and commands of the qrt runtime.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "opencl-icd, libjansson-dev, ocl-icd-opencl-dev, libclblast-dev")
  include(CPack)
endif()

# The wheel's binaries and notices. The extension and the commands share one libqrt.

# A wheel cannot hold symbolic links, so the library's file takes the name that is loaded.
set_target_properties(qrt PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(qrt_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
set_target_properties(${QRT_COMMANDS} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
set_target_properties(triton_qrt PROPERTIES INSTALL_RPATH $ORIGIN/../..)

install(TARGETS qrt LIBRARY DESTINATION qrt/lib NAMELINK_SKIP)
install(TARGETS qrt_python LIBRARY DESTINATION qrt)
install(TARGETS ${QRT_COMMANDS} RUNTIME DESTINATION qrt/bin)
install(TARGETS triton_qrt LIBRARY DESTINATION qrt/lib/triton/qrt)

include(cmake/notices.cmake)
set(licenses ${SKBUILD_METADATA_DIR}/licenses)
qrt_install_library_notices(${licenses})
qrt_install_notice(${licenses} dlpack libdlpack-dev)
if(QRT_VALKEY)
  set_target_properties(qrt_valkey PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
  install(TARGETS qrt_valkey LIBRARY DESTINATION qrt/lib NAMELINK_SKIP)
  # auditwheel copies hiredis into a repaired wheel.
  qrt_install_notice(${licenses} hiredis libhiredis-dev)
endif()
if(QRT_OPENCL)
  # auditwheel copies these two libraries into a repaired wheel.
  qrt_install_notice(${licenses} clblast libclblast-dev)
  qrt_install_notice(${licenses} ocl-icd ocl-icd-opencl-dev)
endif()

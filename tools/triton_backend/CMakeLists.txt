# Triton looks for BACKEND_DIRECTORY/qrt/libtriton_qrt.so. The server defines the functions of
# triton_api.h, so they stay undefined here.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(triton_qrt MODULE ${sources})
set_target_properties(triton_qrt PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                                            ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/triton/qrt)
target_link_libraries(triton_qrt PRIVATE qrt::qrt $<TARGET_NAME_IF_EXISTS:qrt_valkey>
                                         PkgConfig::JANSSON Threads::Threads)
# An OpenCL driver's threads outlive the backend, so its code must stay mapped.
target_link_options(triton_qrt PRIVATE LINKER:-z,nodelete)

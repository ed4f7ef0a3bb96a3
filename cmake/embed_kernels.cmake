# Writes each file NAME.* of the list KERNELS to OUTPUT as `const unsigned char qrt_cl_source_NAME[]`.
set(text "")
foreach(kernel ${KERNELS})
  get_filename_component(name ${kernel} NAME_WE)
  file(READ ${kernel} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND text "const unsigned char qrt_cl_source_${name}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${text}")

# Adds this architecture's vector kernels to qrt_objects. Only they are compiled with ISA flags.
set(micro ${root}/cpu_kernels/microkernels)
file(GLOB vector_sources CONFIGURE_DEPENDS ${root}/cpu_kernels/vector/*/*.c)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  file(GLOB own_sources CONFIGURE_DEPENDS ${root}/cpu_kernels/avx2/*.c ${micro}/avx*.c)
  set_property(SOURCE ${vector_sources} ${own_sources} PROPERTY COMPILE_OPTIONS -mavx2 -mfma -mf16c)
  set(avx512_flags -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  if(QRT_EMULATE_AVX512)
    set(avx512_flags -Wno-psabi)
    set_property(SOURCE ${micro}/avx512_vnni.c ${root}/host/backends/cpu/isa.c
                 PROPERTY COMPILE_DEFINITIONS QRT_EMULATE_AVX512)
  endif()
  set_property(SOURCE ${micro}/avx512_vnni.c APPEND PROPERTY COMPILE_OPTIONS ${avx512_flags})
  target_compile_definitions(qrt_objects PUBLIC QRT_HAVE_AVX2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(own_sources ${micro}/neon.c ${micro}/neon_dot.c)
  # The kernels read any memory as vectors, which only x86's vector types allow by themselves.
  set_property(SOURCE ${vector_sources} ${own_sources} PROPERTY COMPILE_OPTIONS -fno-strict-aliasing)
  set_property(SOURCE ${micro}/neon_dot.c APPEND PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
  target_compile_definitions(qrt_objects PUBLIC QRT_HAVE_NEON)
else()
  return()
endif()

target_sources(qrt_objects PRIVATE ${vector_sources} ${own_sources})
if(CMAKE_C_FLAGS MATCHES "-fsanitize=")
  set_property(SOURCE ${vector_sources} ${own_sources} APPEND PROPERTY COMPILE_DEFINITIONS QRT_SANITIZED)
endif()

cmake_minimum_required(VERSION 3.22)
project(qrt VERSION 0.1.0 LANGUAGES C DESCRIPTION "Quantized inference on CPUs and OpenCL GPUs")

option(QRT_OPENCL "Build the OpenCL backend" ON)
option(QRT_TOOLS "Build qrt, qbench, qconform and the examples" ${PROJECT_IS_TOP_LEVEL})
option(QRT_TESTS "Build the tests, which need the tools" ${QRT_TOOLS})
option(QRT_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
# The same bits everywhere, whatever flags a parent project has set.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-math-errno)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes $<$<BOOL:${QRT_WERROR}>:-Werror>)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
if(QRT_OPENCL)
  find_package(OpenCL REQUIRED)
endif()

add_subdirectory(host)
if(QRT_TOOLS)
  add_subdirectory(tools)
endif()
if(QRT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

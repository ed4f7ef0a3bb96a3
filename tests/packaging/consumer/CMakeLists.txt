# An app that gets qrt in each way that CMake offers. The tests copy pool_bags.c beside this file.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

if(SUBDIRECTORY)
  add_subdirectory(${SUBDIRECTORY} qrt)
elseif(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(qrt GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT})
  FetchContent_MakeAvailable(qrt)
else()
  find_package(qrt 0.1 REQUIRED)
endif()

add_executable(shared_app pool_bags.c)
target_link_libraries(shared_app PRIVATE qrt::qrt)
add_executable(static_app pool_bags.c)
target_link_libraries(static_app PRIVATE qrt::qrt_static)

# Tools use the public headers only.
include_directories(.)
foreach(tool common cases limits qrt qbench qconform examples)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${tool}/CMakeLists.txt)
    add_subdirectory(${tool})
  endif()
endforeach()

# Tools use the public headers only.
include_directories(.)
foreach(tool common cases models limits qrt qbench qconform examples)
  add_subdirectory(${tool})
endforeach()

# The targets that get installed.
set(QRT_COMMANDS qrt_cli qbench qconform PARENT_SCOPE)

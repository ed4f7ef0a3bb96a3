# Tools use the public headers only.
include_directories(. lib)
foreach(tool lib/common lib/cases lib/model_inputs lib/limits qrt qbench qconform triton_backend examples)
  add_subdirectory(${tool})
endforeach()

# The targets that get installed.
set(QRT_COMMANDS qrt_cli qbench qconform PARENT_SCOPE)

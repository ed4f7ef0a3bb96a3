# Jansson shares names with json-c, so an app that holds json-c would receive our calls. Where the
# system has an archive of Jansson, both libraries take a copy under names of their own.
find_library(QRT_JANSSON_ARCHIVE libjansson.a HINTS ${JANSSON_LIBDIR})
if(NOT QRT_JANSSON_ARCHIVE)
  return()
endif()

set(folder ${CMAKE_CURRENT_BINARY_DIR}/jansson)
set(object ${folder}/jansson.o)
if(${QRT_JANSSON_ARCHIVE} IS_NEWER_THAN ${object}
   OR ${CMAKE_CURRENT_LIST_FILE} IS_NEWER_THAN ${object})
  file(MAKE_DIRECTORY ${folder})
  execute_process(COMMAND ${CMAKE_LINKER} -r --whole-archive ${QRT_JANSSON_ARCHIVE} -o whole.o
                  WORKING_DIRECTORY ${folder} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${CMAKE_NM} --extern-only --defined-only --portability whole.o
                  WORKING_DIRECTORY ${folder} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  set(line "([^ \n]+) [^\n]*")
  string(REGEX REPLACE ${line} "\\1 qrt_jansson_\\1" renames "${symbols}")
  file(WRITE ${folder}/renames "${renames}stdin qrt_jansson_stdin\nmalloc qrt_jansson_malloc\n")
  string(REGEX MATCHALL "json_[a-z0-9_]+" functions "${symbols}")
  list(TRANSFORM functions REPLACE ".+" "#define \\0 qrt_jansson_\\0\n")
  file(WRITE ${folder}/jansson.h "#pragma GCC system_header\n" ${functions}
       "#include_next <jansson.h>\n")
  execute_process(COMMAND ${CMAKE_OBJCOPY} --redefine-syms=renames whole.o ${object}
                  WORKING_DIRECTORY ${folder} COMMAND_ERROR_IS_FATAL ANY)
endif()

target_include_directories(qrt_objects BEFORE PRIVATE ${folder})
target_sources(qrt_objects PRIVATE jansson_stdin.c)
target_link_libraries(qrt_objects INTERFACE ${object})
target_sources(qrt_static PRIVATE ${object})
# From an archive, --exclude-libs keeps its names out of the exports.
add_library(qrt_jansson STATIC ${object})
set_target_properties(qrt_jansson PROPERTIES LINKER_LANGUAGE C)
target_link_libraries(qrt PRIVATE $<BUILD_INTERFACE:qrt_jansson>)

# The licence notices of the projects whose code is in our binaries. They are copied from the
# packages that the build uses, so they match those versions.

# Installs DESTINATION/NAME.txt. Debian keeps a notice under the name of the development package,
# and Fedora and Arch under that of the project.
function(qrt_install_notice destination name debian_package)
  string(MAKE_C_IDENTIFIER "QRT_NOTICE_${name}" setting)
  string(TOUPPER ${setting} setting)
  find_file(${setting} NAMES copyright LICENSE COPYING
            PATHS ${CMAKE_PREFIX_PATH} ${CMAKE_SYSTEM_PREFIX_PATH}
            PATH_SUFFIXES share/doc/${debian_package} share/licenses/${name}
                          share/licenses/${name}-libs
            NO_DEFAULT_PATH DOC "The file that holds the licence notice of ${name}")
  if(NOT ${setting})
    message(WARNING "The licence notice of ${name} was not found, so it will not be installed. "
                    "Before you distribute this build, set ${setting} to the file that holds it.")
    return()
  endif()

  file(READ ${${setting}} text)
  # Debian only points to the Apache licence, which asks that each recipient gets a copy.
  set(apache /usr/share/common-licenses/Apache-2.0)
  if(text MATCHES ${apache} AND EXISTS ${apache})
    file(READ ${apache} licence)
    string(APPEND text "\n${licence}")
  endif()
  file(WRITE ${PROJECT_BINARY_DIR}/notices/${name}.txt "${text}")
  install(FILES ${PROJECT_BINARY_DIR}/notices/${name}.txt DESTINATION ${destination})
endfunction()

function(qrt_install_library_notices destination)
  qrt_install_notice(${destination} jansson libjansson-dev)
  qrt_install_notice(${destination} xxhash libxxhash-dev)
endfunction()

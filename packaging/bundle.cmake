# Run by CPack. It puts into a Linux tarball the libraries whose file names differ between
# distributions, with their licences. Those for TLS stay the system's, which keeps them up to date.
if(NOT CPACK_GENERATOR STREQUAL "TGZ" OR CMAKE_HOST_APPLE)
  return()
endif()
set(root ${CPACK_TEMPORARY_DIRECTORY})
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${root}/bin/sluice RESOLVED_DEPENDENCIES_VAR libraries
     PRE_INCLUDE_REGEXES "^lib(fmt|hwy|jpeg|simdjson|tomlplusplus|utf8proc)" PRE_EXCLUDE_REGEXES ".")
foreach(library IN LISTS libraries)
  file(INSTALL ${library} DESTINATION ${root}/${CPACK_SLUICE_LIBDIR}/sluice FOLLOW_SYMLINK_CHAIN)
  string(REGEX MATCH "lib[a-z0-9]+\\.so" name ${library})
  string(REPLACE ".so" "" name ${name})
  if(NOT EXISTS /usr/share/doc/${name}-dev/copyright)
    message(FATAL_ERROR "The licence of ${name} was not found. Make the tarball on Debian or Ubuntu.")
  endif()
  configure_file(/usr/share/doc/${name}-dev/copyright ${root}/share/doc/sluice/licences/${name} COPYONLY)
endforeach()

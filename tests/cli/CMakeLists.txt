# End-to-end tests of the real binary. Only that of schemas needs more than Python's standard library.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
foreach(name batch chat drives errors plan requests run schemas tools)
  add_test(NAME cli.${name} COMMAND Python3::Interpreter -B -m unittest -v test_${name}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(cli.${name} PROPERTIES
    COST 100 LABELS cli TIMEOUT 600 ENVIRONMENT "SLUICE=$<TARGET_FILE:sluice>")
  if(SLUICE_SANITIZE)
    set_property(TEST cli.${name} APPEND PROPERTY ENVIRONMENT SLUICE_SANITIZED=1)
  endif()
endforeach()

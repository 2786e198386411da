# The trained demo model, and the other families against transformers.
set(names demo random)
if(NOT SLUICE_SANITIZE)
  list(APPEND names public)
endif()
foreach(name IN LISTS names)
  add_test(NAME families.${name} COMMAND ${SLUICE_CLIENTS_PYTHON} -B -m unittest -v test_${name}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(families.${name} PROPERTIES COST 100 LABELS families TIMEOUT 900 ENVIRONMENT
    "SLUICE=$<TARGET_FILE:sluice>;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli")
endforeach()

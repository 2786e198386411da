sluice_fuzzer(calls calls_fuzzer.cc sluice_api sluice_test_support)

# End-to-end tests of the real binary, through the clients in requirements.txt.
set(SLUICE_CLIENTS_PYTHON ${PROJECT_SOURCE_DIR}/build/venv/bin/python CACHE FILEPATH
    "A Python that has those clients")
set(names anthropic crowd guards openai responses waiting)
if(NOT SLUICE_SANITIZE)
  list(APPEND names page programs)
endif()
foreach(name IN LISTS names)
  add_test(NAME server.${name} COMMAND ${SLUICE_CLIENTS_PYTHON} -B -m unittest -v test_${name}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(server.${name} PROPERTIES COST 100 LABELS server TIMEOUT 600 ENVIRONMENT
    "SLUICE=$<TARGET_FILE:sluice>;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli:${PROJECT_SOURCE_DIR}/bench")
endforeach()
set_tests_properties(server.crowd server.guards server.waiting PROPERTIES LABELS server-threaded)
add_dependencies(threaded_tests sluice)

find_package(GTest REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(SLUICE_CLIENTS_PYTHON ${PROJECT_SOURCE_DIR}/build/venv/bin/python CACHE FILEPATH
    "A Python that has the clients in serve/server/requirements.txt")
include(GoogleTest)
add_custom_target(threaded_tests)
sluice_header_set(test OPTIONS ${SLUICE_UNOPTIMISED} HEADERS <gmock/gmock.h> LIBRARIES GTest::gmock)

# The folders mirror those of src/, between the shared helpers and the tests of the whole product.
foreach(folder support base os image backend weights/drives weights/integrity weights/hub
               weights/store text text/grammar model/oracle model model/checkpoint model/families
               engine engine/cluster engine/gpu serve/batch serve/server tools/doctor
               tools/maintenance tools/rig tools/synth cli install cross structure)
  add_subdirectory(${folder})
endforeach()

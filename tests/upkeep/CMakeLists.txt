sluice_test(upkeep THREADED
  SOURCES faults_test.cc packed_file_test.cc place_test.cc verify_test.cc
  LIBRARIES sluice_synth sluice_upkeep)
sluice_test(crash SOURCES crash_test.cc LIBRARIES sluice_synth sluice_upkeep)

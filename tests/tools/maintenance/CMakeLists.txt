sluice_test(maintenance THREADED
  SOURCES faults_test.cc packed_file_test.cc place_test.cc verify_test.cc
  LIBRARIES sluice_maintenance sluice_simulated_gpu sluice_simulation sluice_synth)
sluice_test(crash SOURCES crash_test.cc LIBRARIES sluice_synth sluice_maintenance)

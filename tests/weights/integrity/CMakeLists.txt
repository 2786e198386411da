sluice_test(integrity THREADED LONG
  SOURCES identity_test.cc lifetimes_test.cc loopback_hub.cc released_state_test.cc
  LIBRARIES sluice_hub sluice_synth sluice_maintenance)
sluice_python_tests(integrity NAMES commands)

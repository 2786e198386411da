sluice_library(doctor COLD SOURCES machine_checks.cc model_checks.cc self_test.cc
  PUBLIC sluice_engine PRIVATE sluice_hub)

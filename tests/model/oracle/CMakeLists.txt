sluice_library(oracle
  SOURCES exact_weights.cc golden.cc oracle.cc tensors.cc variants.cc
  PUBLIC sluice_model sluice_test_support)
target_include_directories(sluice_oracle PUBLIC ${PROJECT_SOURCE_DIR}/tests)

sluice_test(oracle SOURCES oracle_test.cc LIBRARIES sluice_oracle sluice_synth)

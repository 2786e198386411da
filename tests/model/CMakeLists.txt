sluice_test(model SOURCES pass_test.cc LIBRARIES sluice_model sluice_oracle sluice_synth)

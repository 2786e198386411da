sluice_test(device GPU SOURCES cuda_test.cc ranks_test.cc sharing_test.cc simulated_gpu.cc
  tiers_test.cc vision_test.cc
  LIBRARIES sluice_cluster sluice_crowd sluice_oracle sluice_synth)
sluice_test(device_choice SOURCES choice_test.cc simulated_gpu.cc LIBRARIES sluice_engine)

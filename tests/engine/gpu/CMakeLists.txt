sluice_test(device GPU
  SOURCES batching_test.cc cuda_test.cc families_test.cc ranks_test.cc tiers_test.cc unified_test.cc vision_test.cc
          vulkan_test.cc
  LIBRARIES sluice_bench sluice_cluster sluice_crowd sluice_oracle sluice_simulated_gpu sluice_synth)
sluice_vulkan_test(models device *ulkan*)
sluice_test(device_choice SOURCES choice_test.cc LIBRARIES sluice_engine sluice_simulated_gpu)

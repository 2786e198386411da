sluice_library(synth
  SOURCES k3_config.cc random_weights.cc shard_plan.cc stand_in_folder.cc synth.cc
  PUBLIC sluice_checkpoint
  PRIVATE nlohmann_json::nlohmann_json)

find_package(simdjson REQUIRED)

sluice_library(checkpoint FUZZED
  SOURCES checkpoint.cc config_object.cc dspark.cc kimi_config.cc layout.cc llama_config.cc
          model_config.cc model_folder.cc
          name_table.cc safetensors.cc sampling_defaults.cc shard_index.cc tensor_catalog.cc vision.cc
  PUBLIC sluice_image
  PRIVATE nlohmann_json::nlohmann_json simdjson::simdjson)

add_subdirectory(synth)

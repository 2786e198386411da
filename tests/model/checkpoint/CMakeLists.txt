sluice_test(checkpoint SOURCES checkpoint_test.cc kimi_config_test.cc
  LIBRARIES sluice_synth nlohmann_json::nlohmann_json)

sluice_fuzzer(safetensors safetensors_fuzzer.cc sluice_safetensors)
sluice_fuzzer(checkpoint checkpoint_fuzzer.cc sluice_model)

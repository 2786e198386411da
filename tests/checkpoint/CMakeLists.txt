# To compare with the published header hashes, and to unpack the published index.
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)

sluice_test(checkpoint
  SOURCES checkpoint_test.cc kimi_config_test.cc synth_test.cc
  LIBRARIES sluice_synth nlohmann_json::nlohmann_json OpenSSL::Crypto ZLIB::ZLIB)

sluice_fuzzer(safetensors safetensors_fuzzer.cc sluice_checkpoint)
sluice_fuzzer(checkpoint checkpoint_fuzzer.cc sluice_checkpoint)

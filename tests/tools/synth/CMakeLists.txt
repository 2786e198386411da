# These compare with the published header hashes, and unpack the published index.
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)

sluice_test(synth SOURCES synth_test.cc
  LIBRARIES sluice_synth nlohmann_json::nlohmann_json OpenSSL::Crypto ZLIB::ZLIB)

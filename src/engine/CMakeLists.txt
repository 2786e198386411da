find_package(OpenSSL REQUIRED COMPONENTS Crypto)

sluice_library(engine COLD FOLDERS . prefix_cache sampling scheduler speculative
  PUBLIC sluice_backend_registry sluice_model sluice_text PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)
sluice_library(generation FUZZED COLD FOLDERS generation PUBLIC sluice_engine sluice_grammar)
add_subdirectory(cluster)
add_subdirectory(library)

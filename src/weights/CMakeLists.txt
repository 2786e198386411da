find_package(CURL REQUIRED)
find_package(simdjson REQUIRED)

sluice_library(safetensors FUZZED FOLDERS safetensors
  PUBLIC sluice_os PRIVATE nlohmann_json::nlohmann_json simdjson::simdjson)
sluice_library(drives FOLDERS drives PUBLIC sluice_os PRIVATE nlohmann_json::nlohmann_json)
sluice_library(integrity COLD FOLDERS integrity
  PUBLIC sluice_drives sluice_safetensors PRIVATE nlohmann_json::nlohmann_json)
sluice_library(hub COLD FOLDERS hub PUBLIC sluice_integrity PRIVATE sluice_json CURL::libcurl)
sluice_library(store COLD FOLDERS store PUBLIC sluice_backend sluice_drives sluice_safetensors)

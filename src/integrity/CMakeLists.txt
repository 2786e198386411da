sluice_library(integrity COLD
  SOURCES change.cc checked_file.cc download_recorder.cc file_history.cc publisher_hash.cc registry.cc saved_texts.cc scan.cc
          small_files.cc state_lookup.cc version_1.cc weight_files.cc work.cc
  PUBLIC sluice_checkpoint sluice_drives
  PRIVATE sluice_text nlohmann_json::nlohmann_json)

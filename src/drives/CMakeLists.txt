sluice_library(drives
  SOURCES attach.cc chunks.cc job.cc placement.cc reader.cc record.cc recovery.cc scheduler.cc
          share_map.cc share_plan.cc source.cc speed.cc split.cc state.cc
  PUBLIC sluice_io
  PRIVATE nlohmann_json::nlohmann_json)

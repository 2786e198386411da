sluice_library(batch COLD
  SOURCES answer_file.cc batch.cc entry.cc outlook.cc unfinished.cc
  PUBLIC sluice_api)

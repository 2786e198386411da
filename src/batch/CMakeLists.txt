sluice_library(batch COLD
  SOURCES answer_file.cc batch.cc entry.cc footprint.cc outlook.cc provenance.cc result.cc resume.cc
          spool.cc unfinished.cc
  PUBLIC sluice_api)

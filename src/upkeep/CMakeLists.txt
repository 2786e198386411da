sluice_library(upkeep COLD
  SOURCES drive_survey.cc model_files.cc original_check.cc place.cc publisher_hash.cc remove.cc
          scan.cc share_folder.cc share_layout.cc verify.cc work.cc
  PUBLIC sluice_engine
  PRIVATE sluice_text)

sluice_library(upkeep COLD
  SOURCES clean.cc copy_check.cc drive_survey.cc model_files.cc place.cc remove.cc share_folder.cc share_layout.cc
          verify.cc
  PUBLIC sluice_engine
  PRIVATE sluice_hub)

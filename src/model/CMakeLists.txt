sluice_library(model FUZZED FOLDERS . checkpoint dspark families layers vision
  PUBLIC sluice_image sluice_integrity sluice_store PRIVATE sluice_json)

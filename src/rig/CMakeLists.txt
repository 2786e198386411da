sluice_library(rig
  SOURCES fitted_router.cc rig.cc rig_shares.cc rig_storage.cc
  PUBLIC sluice_engine
  PRIVATE sluice_synth sluice_upkeep)

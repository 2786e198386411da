sluice_library(rig COLD
  SOURCES fitted_router.cc rig.cc rig_shares.cc rig_storage.cc warm_cache.cc
  PUBLIC sluice_engine
  PRIVATE sluice_synth sluice_upkeep)

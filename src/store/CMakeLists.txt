sluice_library(store
  SOURCES block.cc drive_speed.cc expert_cache.cc expert_scores.cc reader.cc spine.cc spine_plan.cc store.cc
  PUBLIC sluice_backend sluice_checkpoint sluice_io)

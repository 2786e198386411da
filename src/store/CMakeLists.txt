sluice_library(store COLD
  SOURCES block.cc block_packer.cc cache_policy.cc catalog.cc device_block.cc device_spine.cc
          expert_cache.cc expert_request.cc expert_scores.cc guess_record.cc held_weights.cc packed_spine.cc
          spare_memory.cc spine.cc spine_plan.cc spine_keeper.cc spine_stream.cc store.cc
  PUBLIC sluice_backend sluice_checkpoint sluice_drives)

sluice_library(model
  SOURCES
    model.cc pass.cc routed_experts.cc routing.cc sequence.cc vectors.cc
    kimi/feed_forward.cc kimi/kda.cc kimi/kimi.cc kimi/mla.cc kimi/residuals.cc
  PUBLIC sluice_store)

sluice_library(model COLD
  SOURCES
    latent_heads.cc model.cc pass.cc rotary.cc routed_experts.cc routing.cc sequence.cc state.cc
    vectors.cc dspark/dspark.cc
    kimi/feed_forward.cc kimi/kda.cc kimi/kimi.cc kimi/mla.cc kimi/residuals.cc
  PUBLIC sluice_store)

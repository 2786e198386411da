sluice_library(model COLD
  SOURCES
    checked_model.cc latent_heads.cc model.cc pass.cc rotary.cc routed_experts.cc routing.cc sequence.cc state.cc
    vectors.cc dspark/dspark.cc vision/image_encoder.cc vision/positions.cc
    decoder/feed_forward.cc decoder/gqa.cc decoder/kda.cc decoder/decoder.cc decoder/mla.cc decoder/residuals.cc
  PUBLIC sluice_integrity sluice_store)

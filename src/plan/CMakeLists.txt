sluice_library(plan COLD
  SOURCES cluster.cc costs.cc forecast.cc machine.cc routing_model.cc sketch.cc upgrades.cc
  PUBLIC sluice_rig
  PRIVATE sluice_synth)

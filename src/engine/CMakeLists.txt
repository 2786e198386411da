sluice_library(engine
  SOURCES benchmark.cc engine.cc route_trace.cc sampler.cc session.cc
  PUBLIC sluice_model
  PRIVATE nlohmann_json::nlohmann_json)

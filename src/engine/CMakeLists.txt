sluice_library(engine
  SOURCES benchmark.cc engine.cc options.cc route_trace.cc sampler.cc session.cc
  PUBLIC sluice_cuda sluice_model
  PRIVATE nlohmann_json::nlohmann_json)

find_package(OpenSSL REQUIRED COMPONENTS Crypto)

sluice_library(engine COLD
  SOURCES benchmark.cc cache_scope.cc engine.cc job.cc lineup.cc options.cc paused_passes.cc picture_queue.cc
          placed_picture.cc prompt_tree.cc request.cc room.cc roster.cc route_trace.cc sampler.cc scheduler.cc session.cc setup.cc shared_pass.cc
          sharing_benchmark.cc stats.cc turn_taking.cc
          drafts/acceptance.cc drafts/drafting.cc drafts/gate.cc drafts/proposals.cc
          drafts/small_drafter.cc drafts/translation.cc
          prefixes/prefix_file.cc prefixes/prefix_folder.cc prefixes/prefixes.cc
  PUBLIC sluice_cuda sluice_model sluice_text
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)

#pragma once

#include <string>

#include "engine/engine.h"
#include "support/files.h"
#include "support/need_gpu.h"
#include "support/simulated_gpu.h"

namespace sluice::test {

// Its parameter is "cpu", "simulated", "unified" or "cuda".
class OnEachBackend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "cuda") {
      SLUICE_NEED_GPU();
    }
  }

  EngineOptions On(GpuSimulation& gpu, EngineOptions options) const {
    options.threads = 2;
    options.device = GetParam() == "cpu" ? "cpu" : "cuda";
    options.gpu_memory_bytes = gpu.budget_bytes;
    gpu.unified = GetParam() == "unified";
    if (GetParam() == "simulated" || gpu.unified)
      options.make_backend = [&gpu] { return MakeSimulatedGpu(gpu); };
    return options;
  }

  Engine Open(EngineOptions options) { return {Tiny(), On(gpu_, std::move(options))}; }

  GpuSimulation gpu_ = {2'000'000'000};
};

inline const auto kParamName = [](const auto& each) { return each.param; };

}  // namespace sluice::test

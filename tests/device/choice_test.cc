// Which device is chosen. This program defines the CUDA back end's two functions itself, so the
// linker leaves the real ones out.

#include <gmock/gmock.h>

#include "backend/cuda/cuda_backend.h"
#include "device/simulated_gpu.h"
#include "engine/options.h"

namespace sluice {
namespace {

test::GpuSimulation card;

}  // namespace

bool HasCudaCard() { return true; }

std::unique_ptr<Backend> MakeCudaBackend(const CudaOptions& /*options*/) {
  if (card.failing) Fail(ErrorKind::kDevice, "the driver is too old.");
  return test::MakeSimulatedGpu(card);
}

namespace {

using testing::ElementsAre, testing::HasSubstr, testing::IsEmpty;

class ChoiceOfDevice : public testing::Test {
 protected:
  bool TakesGpu(const test::GpuSimulation& present, EngineOptions options = {}) {
    card = present;
    options.warn = [this](const std::string& text) { warnings_.push_back(text); };
    return MakeBackend(options)->device() != nullptr;
  }

  std::vector<std::string> warnings_;
};

TEST_F(ChoiceOfDevice, ACardThatWorksIsTakenUnlessTheCpuIsAskedFor) {
  EXPECT_TRUE(TakesGpu({.budget_bytes = 2'000'000'000}));
  EXPECT_FALSE(TakesGpu({.budget_bytes = 2'000'000'000}, {.device = DeviceChoice::kCpu}));
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(ChoiceOfDevice, ACardWithLittleRoomIsTakenOnlyIfItIsGivenABudget) {
  EXPECT_TRUE(TakesGpu({.budget_bytes = 1'000'000'000}, {.gpu_memory_bytes = 1'000'000'000}));
  EXPECT_FALSE(TakesGpu({.budget_bytes = 1'000'000'000}));
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("using the CPU: only 1.00 GB")));
}

TEST_F(ChoiceOfDevice, ACardThatFailsIsPassedOverWithItsReason) {
  EXPECT_FALSE(TakesGpu({.failing = true}));
  EXPECT_THAT(warnings_, ElementsAre("using the CPU: the driver is too old."));
}

}  // namespace
}  // namespace sluice

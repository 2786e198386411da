#include <gtest/gtest.h>

#include "support/files.h"
#include "tools/doctor/doctor.h"

namespace sluice::doctor {
namespace {

TEST(SelfTest, HoldsKimiK3AloneToThePublishedFigure) {
  const test::TempDir folder;
  Checkpoint k3 = {.folder = folder.path()};
  k3.config.layers = 93;
  k3.config.hidden = 7168;
  k3.config.moe.experts = 896;
  const auto level = [&](size_t token, float logit) {
    std::vector<float> logits(3000);
    logits[token] = logit;
    return JudgeSelfTest(k3, logits).level;
  };
  EXPECT_EQ(level(2494, 15.03f), Level::kGood);
  EXPECT_EQ(level(2494, 15.2f), Level::kProblem);
  EXPECT_EQ(level(2495, 15.02f), Level::kProblem);
  test::WriteFile(folder.path() / "sluice-stand-in.txt", "hollow\n");
  EXPECT_EQ(level(0, 0), Level::kGood);
}

}  // namespace
}  // namespace sluice::doctor

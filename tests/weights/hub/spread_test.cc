#include "weights/hub/spread.h"

#include <algorithm>
#include <array>

#include <gmock/gmock.h>

namespace sluice::hub {
namespace {

Space Drive(uint64_t device, uint64_t free_bytes) {
  return {.device = device, .free_bytes = free_bytes};
}

TEST(Spread, FillsDrivesByTheirRoom) {
  const std::vector<size_t> folders =
      Spread(std::vector<PendingFile>(40, {10}), std::array{Drive(1, 600), Drive(2, 200)}).value();
  EXPECT_EQ(std::ranges::count(folders, 0), 30);
}

TEST(Spread, CountsADriveOnceAndSplitsNoFile) {
  EXPECT_FALSE(Spread(std::vector<PendingFile>(3, {10}), std::array{Drive(1, 25), Drive(1, 25)}));
  EXPECT_FALSE(Spread(std::vector<PendingFile>(3, {10}), std::array{Drive(1, 19), Drive(2, 19)}));
}

TEST(Spread, MovesOnlyWhatCannotEndWhereItBegan) {
  const std::vector<PendingFile> files = {{10, 1, 0}, {10, 6, 0}, {2, 0, 0, false}};
  EXPECT_THAT(Spread(files, std::array{Drive(1, 7), Drive(2, 900)}).value(),
              testing::ElementsAre(1, 0, 0));
  EXPECT_THAT(Spread(files, std::array{Drive(1, 1), Drive(2, 900)}).value(),
              testing::ElementsAre(1, 1, 0));
  EXPECT_FALSE(Spread(files, std::array{Drive(1, 1), Drive(2, 19)}));
}

}  // namespace
}  // namespace sluice::hub

#include "serve/batch/progress_estimate.h"

#include <gtest/gtest.h>

namespace sluice::batch {
namespace {

TEST(ProgressEstimate, AFailureIsNotTakenForAShortAnswer) {
  ProgressEstimate estimate;
  for (int i = 0; i < 5; ++i) estimate.Expect(10, 100);
  estimate.NoteFailed(10, 100);
  EXPECT_EQ(estimate.Fraction({}), 0);
  estimate.NoteEnded(10, 100, 100);
  EXPECT_DOUBLE_EQ(estimate.Fraction({}), 0.25);
}

}  // namespace
}  // namespace sluice::batch

#include "batch/outlook.h"

#include <gtest/gtest.h>

namespace sluice::batch {
namespace {

TEST(Outlook, AFailureIsNotTakenForAShortAnswer) {
  Outlook outlook;
  for (int i = 0; i < 5; ++i) outlook.Expect(10, 100);
  outlook.NoteFailed(10, 100);
  EXPECT_EQ(outlook.Fraction({}), 0);
  outlook.NoteEnded(10, 100, 100);
  EXPECT_DOUBLE_EQ(outlook.Fraction({}), 0.25);
}

}  // namespace
}  // namespace sluice::batch

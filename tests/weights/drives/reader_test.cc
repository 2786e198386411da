#include "weights/drives/reader.h"

#include <cstring>
#include <random>

#include "support/errors.h"
#include "support/files.h"

namespace sluice::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A file of random bytes with its checksums, which is read whole.
class CheckTest : public testing::TestWithParam<CheckTime> {
 protected:
  CheckTest() {
    std::mt19937 random(1);
    for (char& byte : bytes_) byte = static_cast<char>(random());
    WriteFile(path_, bytes_);
    source_ = WholeFileSource("shard", SystemStorage().Open(path_));
    for (const Stripe& stripe : source_->chunks.stripes()) {
      for (size_t chunk = 0; chunk < stripe.chunks(); ++chunk) {
        const auto from = std::as_bytes(std::span(bytes_)).subspan(stripe.PagesOf(chunk, 1).offset);
        source_->sums.push_back(source_->SumOf(stripe, chunk, from.data()));
      }
    }
  }

  void WriteWithFlippedBit() {
    std::string damaged = bytes_;
    damaged[damaged.size() / 2] ^= 1;
    WriteFile(path_, damaged);
  }

  // Returns once all of its bytes are in memory.
  std::unique_ptr<Transfer> Read() {
    const PageRead read = {source_, {0, bytes_.size()}};
    auto transfer = reader_.Start({&read, 1}, Pages(bytes_.size()), Urgency::kNeeded, GetParam());
    while (!transfer->idle()) reader_.AwaitAny(0.01);
    return transfer;
  }

  void ExpectTrueBytes(Transfer& transfer) {
    transfer.Wait();
    EXPECT_EQ(std::memcmp(transfer.data(), bytes_.data(), bytes_.size()), 0);
  }

  TempDir dir_;
  std::filesystem::path path_ = dir_.path() / "shard";
  std::string bytes_ = std::string(1500 * kPageBytes, 0);
  std::shared_ptr<Source> source_;
  std::vector<std::string> warnings_;
  Reader reader_ = Reader([this](const std::string& warning) { warnings_.push_back(warning); });
};

TEST_P(CheckTest, SucceedsOnlyOnceItIsChecked) {
  const auto transfer = Read();
  EXPECT_EQ(transfer->succeeded(), GetParam() == CheckTime::kOnArrival);
  ExpectTrueBytes(*transfer);
  EXPECT_TRUE(transfer->succeeded());
  EXPECT_EQ(reader_.traffic().at(0).bytes, bytes_.size());
  reader_.Report();
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_P(CheckTest, FailsAndNamesADamagedFile) {
  WriteWithFlippedBit();
  const auto transfer = Read();
  EXPECT_THAT([&] { transfer->Wait(); }, FailsWith(ErrorKind::kIo, path_.string(), "checksum"));
  EXPECT_FALSE(transfer->succeeded());
  reader_.Report();
  EXPECT_THAT(warnings_, IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Reader, CheckTest,
                         testing::Values(CheckTime::kOnArrival, CheckTime::kOnUse));

using CheckOnUseTest = CheckTest;

TEST_P(CheckOnUseTest, ReadsBadBytesAgainAndWarns) {
  WriteWithFlippedBit();
  const auto transfer = Read();
  WriteFile(path_, bytes_);
  ExpectTrueBytes(*transfer);
  reader_.Report();
  EXPECT_THAT(warnings_, ElementsAre(AllOf(HasSubstr(path_.string()), HasSubstr("good copy"))));
}

TEST_P(CheckOnUseTest, FindsDamageWhetherOrNotAMatMulHasCheckedIt) {
  for (const size_t checked_bytes : {size_t{0}, bytes_.size() / 4, bytes_.size()}) {
    WriteWithFlippedBit();
    const auto transfer = Read();
    WriteFile(path_, bytes_);
    ASSERT_TRUE(transfer->Arrived());
    transfer->pending_checks()->CheckChunksStartingIn({transfer->data(), checked_bytes});
    EXPECT_FALSE(transfer->Done());
    ExpectTrueBytes(*transfer);
  }
}

// A bit that changes after the matmul's check shows whether the bytes are read a second time.
TEST_P(CheckOnUseTest, LeavesOutWhatAMatMulHasChecked) {
  const auto transfer = Read();
  transfer->pending_checks()->CheckChunksStartingIn({transfer->data(), bytes_.size()});
  transfer->memory().data()[5] ^= std::byte{1};
  EXPECT_TRUE(transfer->Done());
  EXPECT_EQ(reader_.traffic().at(0).bytes, bytes_.size());
}

INSTANTIATE_TEST_SUITE_P(Reader, CheckOnUseTest, testing::Values(CheckTime::kOnUse));

}  // namespace
}  // namespace sluice::test

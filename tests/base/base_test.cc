#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "base/base64.h"
#include "base/hash.h"
#include "base/memory_budget.h"
#include "base/numbers.h"
#include "base/thread_pool.h"
#include "base/units.h"
#include "support/errors.h"
#include "support/wide_vectors.h"

namespace sluice {
namespace {

TEST(Base64, TakesOnlyTheStandardForm) {
  EXPECT_EQ(DecodeBase64(""), "");
  EXPECT_EQ(DecodeBase64("YQ=="), "a");
  EXPECT_EQ(DecodeBase64("YWI="), "ab");
  EXPECT_EQ(DecodeBase64("+/8AYWJj"), std::string("\xFB\xFF\0abc", 6));
  for (const char* text : {"=", "YQ", "YQ=", "Y===", "====", "Y=I=", "YQ==YQ==", "Y!I=", "-_8A",
                           "    YWJj", "YWJj\r\n\r\n", "YWJj----", "YW J", "YWJ\xC3"})
    EXPECT_EQ(DecodeBase64(text), std::nullopt) << text;
}

TEST(Numbers, TakeTheWholeText) {
  EXPECT_EQ(ParseDouble("-1.5e2"), -150);
  EXPECT_EQ(ParseDouble("1e-999"), 0);
  for (const char* text : {"", ".", "1,5", "1.5x", "1 "})
    EXPECT_EQ(ParseDouble(text), std::nullopt) << text;
  EXPECT_EQ(ParseInteger<uint8_t>("010"), 10);
  EXPECT_EQ(ParseInteger<uint8_t>("fF", 16), 255);
  for (const char* text : {"", "-1", "+1", "256", "1.0"})
    EXPECT_EQ(ParseInteger<uint8_t>(text), std::nullopt) << text;
}

TEST(Units, SizesAreDecimalUnlessMarkedBinary) {
  EXPECT_EQ(ParseSize("8G"), 8'000'000'000);
  EXPECT_EQ(ParseSize("8GB"), 8'000'000'000);
  EXPECT_EQ(ParseSize("8GiB"), uint64_t{8} << 30);
  EXPECT_EQ(ParseSize("1.5 tb"), 1'500'000'000'000);
  EXPECT_EQ(ParseSize("0.5g"), 500'000'000);
  EXPECT_EQ(ParseSize("64k"), 64'000);
  EXPECT_EQ(ParseSize("4096"), 4096);
  EXPECT_EQ(ParseSize("0"), 0);
}

TEST(Units, OtherSizesAreRefused) {
  for (const char* text : {"", "G", "-1G", "8X", "1.2.3M", ".", "1,5G", "1e9", "9999999999T"}) {
    EXPECT_THAT([&] { ParseSize(text); }, test::FailsWith(ErrorKind::kUsage, text, "16G"));
  }
}

TEST(Units, Formats) {
  EXPECT_EQ(FormatSize(999), "999 B");
  EXPECT_EQ(FormatSize(17'547'264), "17.5 MB");
  EXPECT_EQ(FormatSize(999'900), "1.00 MB");
  EXPECT_EQ(FormatSize(1'560'936'091'448), "1.56 TB");
  EXPECT_EQ(FormatDuration(0.42), "0.4 s");
  EXPECT_EQ(FormatDuration(59.7), "1 min 00 s");
  EXPECT_EQ(FormatDuration(7800), "2 h 10 min");
}

// Stored sums depend on it. These are from the library's one-shot function.
TEST(Checksum, IsXxh3) {
  std::vector<std::byte> bytes;
  bytes.reserve(20001);
  for (size_t i = 0; i < 20001; ++i) bytes.push_back(std::byte(i * i % 251));
  EXPECT_EQ(Checksum({}), 0x2d06800538d394c2);
  EXPECT_EQ(Checksum({bytes.data(), 240}), 0x2599f7836101b7c7);
  EXPECT_EQ(Checksum({bytes.data(), 1024}), 0xa3115476086f73f1);
  EXPECT_EQ(Checksum(bytes), 0x46903b9e96aef1c8);
}

TEST(Checksum, LeavesNoWideVectorsInUse) {
  if (!test::CanSeeWideVectors()) GTEST_SKIP() << "this processor does not report them";
  const std::vector<std::byte> bytes(100'000, std::byte{7});
  for (const auto checksum : {Checksum, ChecksumOfCached}) {
    checksum(bytes);
    EXPECT_FALSE(test::WideVectorsInUse());
  }
}

TEST(MemoryBudget, ClaimsShareItAndGiveItBack) {
  MemoryBudget budget({100, 10});
  MemoryBudget::Claim first(budget);
  first.Resize({60, 1});
  {
    MemoryBudget::Claim second(budget);
    EXPECT_EQ(second.room(), MemorySize({40, 9}));
    EXPECT_FALSE(MemorySize({1, 10}).Within(second.room()));
    second.Resize({30, 9});
    EXPECT_EQ(first.room(), MemorySize({70, 1}));
    EXPECT_EQ(budget.unclaimed(), MemorySize({10, 0}));
  }
  EXPECT_EQ(budget.unclaimed(), MemorySize({40, 9}));
}

TEST(ThreadPool, RunsErrandsFromManyThreadsBesideItsOwnWork) {
  ThreadPool pool(3);
  std::atomic<size_t> errand_sum = 0, own_sum = 0;
  std::vector<std::thread> callers(12);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (size_t round = 0; round < 100; ++round) {
        std::vector<size_t> squares(10);
        pool.RunErrand(squares.size(), [&](size_t index) { squares[index] += index * index; });
        for (const size_t square : squares) errand_sum += square;
      }
      EXPECT_THROW(pool.RunErrand(2, [](size_t) { throw std::range_error(""); }), std::range_error);
    });
  }
  for (size_t round = 0; round < 100; ++round)
    pool.Run(10, [&](size_t index, size_t) { own_sum += index; });
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(errand_sum, 12 * 100 * 285);
  EXPECT_EQ(own_sum, 100 * 45);
}

TEST(ThreadPool, RunsEachTaskOnceAndNeverTwoOnOneWorker) {
  for (const size_t threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<int>> busy(threads);
    for (size_t round = 0; round < 300; ++round) {
      // Long enough for the workers to fall asleep.
      if (round % 100 == 99) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      std::vector<int> runs(round % 23);
      pool.Run(runs.size(), [&](size_t index, size_t worker) {
        EXPECT_EQ(++busy.at(worker), 1);
        ++runs[index];
        --busy[worker];
      });
      EXPECT_THAT(runs, testing::Each(1));
    }
  }
}

TEST(ThreadPool, TheCallerGetsWhatATaskThrew) {
  ThreadPool pool(3);
  const auto task = [](size_t index, size_t) {
    if (index % 2 == 1) Fail(ErrorKind::kMemory, "no room");
  };
  EXPECT_THAT([&] { pool.Run(50, task); }, test::FailsWith(ErrorKind::kMemory, "no room"));
  EXPECT_NO_THROW(pool.Run(50, [](size_t, size_t) {}));
}

}  // namespace
}  // namespace sluice

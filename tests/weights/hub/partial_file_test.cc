#include "weights/hub/partial_file.h"

#include <array>
#include <fstream>
#include <random>

#include <gmock/gmock.h>

#include "os/pages.h"
#include "support/files.h"
#include "weights/hub/manifest.h"
#include "weights/hub/partial_folder.h"

namespace sluice::hub {
namespace {

TEST(PartialFile, MovesWithItsPiecesAndDropsOnlyWhatIsNotFixed) {
  const test::TempDir first, second;
  const RemoteFile remote = {"a.safetensors", 4 * kPageBytes + 5, std::string(64, 'a')};
  const std::string bytes(3 * kPageBytes + 5, 'x');
  PartialFile begun(first.path(), remote), target(second.path(), remote);
  begun.Create();
  begun.Write(kPageBytes, std::as_bytes(std::span(bytes)));
  begun.Record({kPageBytes, bytes.size()});
  begun.MoveInto(target);
  EXPECT_TRUE(std::filesystem::is_empty(first.path()));

  PartialFile moved(second.path(), remote);
  EXPECT_EQ(moved.held_bytes(), bytes.size());
  EXPECT_EQ(test::ReadFile(moved.data_path()).substr(kPageBytes), bytes);

  moved.FixOnly(std::array{ByteRange{2 * kPageBytes, kPageBytes}});
  EXPECT_EQ(DropOldest(std::array{&moved}, UINT64_MAX), 2 * kPageBytes + 5);
  EXPECT_EQ(DropOldest(std::array{&moved}, 0), 0);
  EXPECT_EQ(moved.held_bytes(), kPageBytes);
  EXPECT_TRUE(moved.Missing({2 * kPageBytes, kPageBytes}).empty());
}

// A folder with a partial file that holds all of its 20 pages but the first.
class PartialFolder : public testing::Test {
 protected:
  PartialFolder() {
    std::mt19937 random(1);
    for (char& c : bytes_) c = static_cast<char>(random());
    SaveManifest(dir_.path(), {{"owner/tiny",
                                std::string(40, 'c'),
                                {{"config.json", 2, std::string(40, 'b')}, remote_}}});
    PartialFile file = Open();
    file.Create();
    // Two connections take turns, and neither sends whole pages.
    std::array<ByteRange, 2> left = {
        {{kPageBytes, 9 * kPageBytes}, {10 * kPageBytes, remote_.bytes - 10 * kPageBytes}}};
    while (left[0].bytes + left[1].bytes > 0) {
      ByteRange& range = left[random() % 2];
      const uint64_t count = std::min<uint64_t>(random() % (2 * kPageBytes), range.bytes);
      file.Write(range.offset, std::as_bytes(std::span(bytes_)).subspan(range.offset, count));
      range = {range.offset + count, range.bytes - count};
    }
    file.Sync();
    file.Record({kPageBytes, 9 * kPageBytes});
    file.Record({kPageBytes, remote_.bytes - kPageBytes});
  }

  PartialFile Open() const { return {dir_.path(), remote_}; }

  void Flip(uint64_t offset) const {
    std::fstream(Open().data_path()).seekp(offset).put(static_cast<char>(bytes_[offset] ^ 1));
  }

  PartialFileReport Check() const {
    const auto reports = CheckPartialFiles(dir_.path(), [](auto, auto) { return true; }).value();
    EXPECT_EQ(reports.size(), 1);
    return reports.at(0);
  }

  static std::vector<uint64_t> MissingPages(const PartialFile& file) {
    std::vector<uint64_t> pages;
    for (const ByteRange& gap : file.Missing({0, file.remote().bytes})) {
      for (uint64_t at = gap.offset; at < gap.end(); at += kPageBytes)
        pages.push_back(at / kPageBytes);
    }
    return pages;
  }

  const test::TempDir dir_;
  const RemoteFile remote_ = {"a.safetensors", 19 * kPageBytes + 5, std::string(64, 'a')};
  std::string bytes_ = std::string(remote_.bytes, 0);
};

TEST_F(PartialFolder, ACheckDropsJustTheDamagedPages) {
  EXPECT_EQ(Check().damaged_bytes, 0);
  for (const uint64_t at :
       {4 * kPageBytes, 10 * kPageBytes - 1, 10 * kPageBytes, bytes_.size() - 1})
    Flip(at);
  EXPECT_FALSE(CheckPartialFiles(dir_.path(), [](auto, auto) { return false; }));
  const PartialFileReport report = Check();
  EXPECT_EQ(report.path, Open().data_path());
  EXPECT_EQ(report.held_bytes, remote_.bytes - kPageBytes);
  EXPECT_EQ(report.damaged_bytes, 3 * kPageBytes + 5);
  EXPECT_THAT(MissingPages(Open()), testing::ElementsAre(0, 4, 9, 10, 19));
  EXPECT_EQ(Check().damaged_bytes, 0);
}

TEST_F(PartialFolder, PagesWhoseChecksumsAreLostAreNotTrusted) {
  std::filesystem::remove(dir_.path() / "a.safetensors.checksums");
  EXPECT_EQ(Check().damaged_bytes, remote_.bytes - kPageBytes);
}

TEST_F(PartialFolder, AFileWithoutItsMapIsReported) {
  EXPECT_FALSE(Check().unusable);
  std::filesystem::remove(dir_.path() / "a.safetensors.ranges");
  EXPECT_TRUE(Check().unusable);
}

TEST_F(PartialFolder, AMoveLeavesDamagedPagesBehind) {
  Flip(7 * kPageBytes + 100);
  const test::TempDir other;
  PartialFile target(other.path(), remote_);
  Open().MoveInto(target);
  PartialFile moved(other.path(), remote_);
  EXPECT_THAT(MissingPages(moved), testing::ElementsAre(0, 7));
  EXPECT_TRUE(moved.DropDamaged([](uint64_t) { return true; }));
  EXPECT_THAT(MissingPages(moved), testing::ElementsAre(0, 7));
}

TEST(RequireSparseFiles, AcceptsAnOrdinaryFileSystemAndLeavesNothing) {
  const test::TempDir dir;
  RequireSparseFiles(dir.path());
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

}  // namespace
}  // namespace sluice::hub

#include "hub/partial_file.h"

#include <gmock/gmock.h>

#include "io/pages.h"
#include "support/files.h"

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

}  // namespace
}  // namespace sluice::hub

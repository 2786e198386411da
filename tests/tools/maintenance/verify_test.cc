#include "base/digest.h"
#include "support/named_tensors.h"
#include "tools/maintenance/placed_model.h"

namespace sluice::test {
namespace {

using testing::AllOf, testing::ElementsAre, testing::HasSubstr, testing::IsEmpty;

std::string Sha256Of(const std::string& bytes) {
  Digest hash;
  hash.Add(std::as_bytes(std::span(bytes)));
  return hash.Finish();
}

class VerifyTest : public PlacedModel {
 protected:
  std::vector<Verdict> Verdicts(bool accept_changes = false) {
    std::vector<Verdict> verdicts;
    for (const auto& original : Check(accept_changes).originals)
      verdicts.push_back(original.verdict);
    return verdicts;
  }
};

TEST(Digest, MatchesTheStandardsExample) {
  EXPECT_EQ(Sha256Of("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST_F(VerifyTest, FindsThePublishersHashWhereverADownloadLeavesIt) {
  using enum Verdict;
  // A cache's snapshot, whose blob is in turn a link into the store of all repositories.
  const fs::path blob = dir_.path() / "repo/blobs" / Sha256Of(ReadFile(Shard(1)));
  const fs::path stored = dir_.path() / "blobs/ab" / std::string(64, 'a');
  for (const fs::path& path : {blob, stored}) fs::create_directories(path.parent_path());
  fs::rename(Shard(1), stored);
  fs::create_symlink(stored, blob);
  fs::create_symlink(fs::path("../repo/blobs") / blob.filename(), Shard(1));

  const fs::path record = (model_ / ".cache/huggingface/download" / Shard(2).filename()) +=
      ".metadata";
  fs::create_directories(record.parent_path());
  WriteFile(record, fmt::format("{}\n{}\n1712656091.123\n", std::string(40, '1'),
                                Sha256Of(ReadFile(Shard(2)))));
  WriteFile(model_ / "SHA256SUMS",
            fmt::format("\xef\xbb\xbf{} *./{}\r\n", Sha256Of(ReadFile(Shard(3))),
                        Shard(3).filename().string()));
  EXPECT_THAT(Verdicts(), ElementsAre(kPublished, kPublished, kPublished, kRecorded));
  EXPECT_THAT(Verdicts(), ElementsAre(kPublished, kPublished, kPublished, kUnchanged));

  for (int shard = 1; shard <= 4; ++shard) FlipBit(Shard(shard), fs::file_size(Shard(shard)) - 9);
  EXPECT_THAT(Verdicts(), testing::Each(kDamaged));
  EXPECT_THAT(Verdicts(/*accept_changes=*/true),
              ElementsAre(kDamaged, kDamaged, kDamaged, kRecorded));
}

TEST_F(VerifyTest, ReadsAListOfHashesHoweverItWasWritten) {
  const std::string hash = Sha256Of(ReadFile(Shard(1))), name = Shard(1).filename();
  for (const std::string& list : {fmt::format("SHA256 ({}) = {}", name, hash),
                                  fmt::format("# caf\xe9\r{}  {}\r\r", hash, name),
                                  fmt::format("\n {}\tK3/{} \n", hash, name)}) {
    WriteFile(model_ / "SHA256SUMS", list);
    EXPECT_EQ(Verdicts()[0], Verdict::kPublished) << list;
  }
  WriteFile(model_ / "SHA256SUMS", hash.substr(1) + "  " + name);
  EXPECT_EQ(Verdicts()[0], Verdict::kUnchanged);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("64 digits")));
}

TEST_F(VerifyTest, ABadDownloadIsNeitherSharedNorRunUntilItIsMended) {
  WriteFile(model_ / "SHA256SUMS",
            Sha256Of(ReadFile(Shard(2))) + "  " + Shard(2).filename().string());
  FlipBit(Shard(2), fs::file_size(Shard(2)) - 9);
  EXPECT_THAT([&] { PlaceOn(targets_); },
              FailsWith(ErrorKind::kCheckpoint, Shard(2).string(), "SHA-256"));
  EXPECT_THAT([&] { RunsRight(); },
              FailsWith(ErrorKind::kCheckpoint, Shard(2).string(), "SHA-256"));
  FlipBit(Shard(2), fs::file_size(Shard(2)) - 9);
  PlaceOn(targets_);
  EXPECT_TRUE(RunsRight());
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(VerifyTest, SharesDoNotHideThatAnOriginalWasWritten) {
  PlaceOn(targets_);
  fs::last_write_time(Shard(2), fs::last_write_time(Shard(2)) - std::chrono::hours(1));
  EXPECT_TRUE(RunsRight());
  EXPECT_THAT(warnings_, IsEmpty());
  RewriteKeepingTime(Shard(2), BitAt(fs::file_size(Shard(2)) - 9));
  EXPECT_THAT([&] { RunsRight(); }, FailsWith(ErrorKind::kCheckpoint, Shard(2).string()));
}

TEST_F(VerifyTest, ARunChecksEveryWeightThatItReads) {
  options_.store.packing = Packing::kMemory;
  NamedTensors named(OpenCheckpoint(SystemStorage(), model_));
  TensorRef row_three = named("model.embed_tokens.weight");
  row_three.offset += size_t{3} * row_three.cols * 2;
  for (const TensorRef& tensor :
       {row_three, named("model.norm.weight"), named("lm_head.weight"),
        named("model.layers.1.self_attn.q_proj.weight"),
        named("model.layers.2.block_sparse_moe.experts.3.w3.weight_scale")}) {
    ASSERT_TRUE(RunsRight());
    const fs::path shard = Shard(static_cast<int>(tensor.shard) + 1);
    storage_.Decay(shard, BitAt(tensor.offset));
    EXPECT_THAT([&] { RunsRight(); },
                FailsWith(ErrorKind::kIo, shard.string(), "offset", "sluice verify"));
    EXPECT_THAT(Check().originals[tensor.shard].fault,
                AllOf(HasSubstr(shard.string()), HasSubstr("offset")));
    storage_.Decay(shard, BitAt(tensor.offset));
  }
  storage_.Decay(Shard(3), BitAt(fs::file_size(Shard(3)) - 999));
  EXPECT_THAT([&] { PlaceOn(targets_); }, FailsWith(ErrorKind::kIo, Shard(3).string(), "offset"));
  EXPECT_FALSE(fs::exists(ShareOfShard(0, 3)));
}

TEST_F(VerifyTest, RepairsEveryKindOfDamageToAShare) {
  const fs::path other = dir_.path() / "other";
  WriteRandomCheckpoint(other, kSmallConfig, {.seed = 1});
  Place(other, targets_, {options_});
  PlaceOn(targets_);
  const auto good = Contents(shares_);
  const fs::path file = ShareOfShard(1, 2);
  const fs::path foreign =
      Engine(other, options_).state()->ShareFolder(targets_[1].folder) / file.filename();
  const std::string header = good.at(file).substr(0, kPageBytes);
  const std::function<void()> damages[] = {
      [&] { FlipBit(file, kPageBytes + 5); },
      [&] { WriteFile(file, header + std::string(good.at(file).size() - kPageBytes, '\0')); },
      [&] { FlipBit(file, 20); },
      [&] { WriteFile(file, header); },
      [&] { WriteFile(file, ReadFile(foreign)); },
      [&] { WriteFile(file, good.at(ShareOfShard(1, 3))); },
      [&] { fs::remove(file); },
      [&] { fs::remove_all(file.parent_path()); },
  };
  constexpr size_t kFoundByReading = 2;  // The others are found on opening, so by the first run.
  for (size_t i = 0; i < std::size(damages); ++i) {
    damages[i]();
    EXPECT_TRUE(i < kFoundByReading ? RunsRightUntil([&] { return !warnings_.empty(); })
                                    : RunsRight());
    EXPECT_THAT(warnings_, ElementsAre(HasSubstr(targets_[1].folder.string())));
    const VerifyReport report = Check();
    EXPECT_TRUE(report.sound() && report.shares[0].repaired == 0 && report.shares[1].repaired > 0);
    EXPECT_TRUE(Contents(shares_) == good);
  }
}

TEST_F(VerifyTest, LeavesTheSharesOfADamagedOriginal) {
  PlaceOn(targets_);
  FlipBit(Shard(2), fs::file_size(Shard(2)) - 9);
  FlipBit(ShareOfShard(0, 2), kPageBytes);
  const auto before = Contents(shares_);
  EXPECT_THAT(Check().shares[0].fault, HasSubstr("damaged original"));
  EXPECT_TRUE(Contents(shares_) == before);
}

TEST_F(VerifyTest, BelievesItsRecordOverAReplacedModelUntilThatIsAccepted) {
  PlaceOn(targets_);
  WriteRandomCheckpoint(model_, kSmallConfig, {.seed = 1});
  plain_logits_ = LogitsWith({});
  EXPECT_THAT(Check().originals[0].fault, HasSubstr("--accept-changes"));
  EXPECT_THAT([&] { RunsRight(); }, FailsWith(ErrorKind::kCheckpoint, "--accept-changes"));
  EXPECT_TRUE(Check(/*accept_changes=*/true).sound());
  EXPECT_TRUE(RunsRight());
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(VerifyTest, DamagedStateCostsOnlySpeedAndIsMended) {
  PlaceOn(targets_);
  for (const char* kind : {".sums", ".folder"}) {
    for (const fs::path& path : ListFolder(options_.state_dir / "registry")) {
      if (path.extension() == kind) FlipBit(path, 30);
    }
    EXPECT_TRUE(RunsRight());
    EXPECT_THAT(warnings_, IsEmpty());
    EXPECT_EQ(PlaceOn({}).written_bytes, 0);
  }
  EXPECT_TRUE(Check().sound());
  WriteFile(State().placement_path(), R"({"version": 1, "folders": 7})");
  EXPECT_TRUE(RunsRight());
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("placement.json")));
  EXPECT_THAT(Check().shares.at(0).fault, HasSubstr("placement.json"));
  EXPECT_EQ(PlaceOn(targets_).written_bytes, 0);
  EXPECT_TRUE(RunsRight());
  EXPECT_THAT(warnings_, IsEmpty());
}

}  // namespace
}  // namespace sluice::test

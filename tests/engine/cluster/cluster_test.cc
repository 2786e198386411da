#include <numeric>

#include "engine/cluster/division.h"
#include "engine/cluster/local_cluster.h"
#include "engine/cluster/messages.h"
#include "engine/crowd.h"
#include "engine/requests.h"
#include "support/bits.h"
#include "support/errors.h"

namespace sluice::test {
namespace {

using cluster::DivideExperts;
using testing::ElementsAre;
using Workers = std::vector<LocalCluster::WorkerSetup>;

std::vector<float> DrawnLogits(Engine& engine, const Tokens& prompt) {
  std::vector<float> logits;
  Request request = Ask(prompt, 3);
  request.on_draw = [&](TokenId, std::span<const float> row) {
    logits.insert(logits.end(), row.begin(), row.end());
  };
  Session(engine).Generate(request);
  return logits;
}

TEST(Spots, NeverChangeAndFallEvenly) {
  EXPECT_THAT((std::array{SpotOf(0), SpotOf(1), SpotOf(2), SpotOf(895)}),
              ElementsAre(0, 618, 236, 140));
  for (const SpotRange range : {SpotRange{0, 125}, SpotRange{333, 667}, SpotRange{500, 1000}}) {
    double count = 0;
    for (uint32_t expert = 0; expert < 896; ++expert) count += range.Has(expert) ? 1 : 0;
    EXPECT_NEAR(count, (range.end - range.begin) * 0.896, 2);
  }
}

TEST(Division, FollowsTheWeightsWithinWhatIsHeld) {
  const auto divide = [](const std::vector<double>& weights, const std::vector<SpotRange>& held) {
    return DivideExperts(weights, held);
  };
  using R = SpotRange;
  EXPECT_THAT(divide({2, 1, 1}, {{}, {}, {}}), ElementsAre(R{0, 500}, R{500, 750}, R{750, 1000}));
  EXPECT_THAT(divide({0, 1}, {{}, {}}), ElementsAre(R{0, 0}, R{0, 1000}));
  EXPECT_THAT(divide({9, 1}, {{0, 600}, {400, 1000}}), ElementsAre(R{0, 600}, R{600, 1000}));
  EXPECT_THAT(divide({1, 9}, {{0, 600}, {400, 1000}}), ElementsAre(R{0, 400}, R{400, 1000}));
  EXPECT_THAT(
      [&] {
        divide({1, 1}, {{0, 400}, {600, 1000}});
      },
      FailsWith(ErrorKind::kCluster, "0-40, 60-100"));
}

TEST(Messages, OneThatIsCutShortIsRefused) {
  cluster::Bytes bytes =
      *cluster::Writer(cluster::Kind::kFailure).Many(std::string_view("nine byte")).Take();
  for (; !bytes.empty(); bytes.pop_back()) {
    const auto read = [&] {
      const cluster::Bytes shorter(bytes.begin(), bytes.end() - 1);
      cluster::Fields fields(shorter);
      fields.One<cluster::Kind>();
      fields.Text();
    };
    EXPECT_THAT(read, FailsWith(ErrorKind::kCluster, "makes no sense"));
  }
}

TEST(Cluster, HasTheBitsOfOneProcessHoweverItIsDivided) {
  Engine alone(Tiny(), {.threads = 1});
  const Tokens prompt = RandomTokens(20, 1);
  const std::vector<float> expected = DrawnLogits(alone, prompt);
  for (const std::vector<double>& weights : {std::vector{1.0, 1.0}, {0, 1}, {1, 0}, {1, 5, 2}}) {
    LocalCluster cluster{Workers(weights.size() - 1)};
    Engine engine = cluster.Coordinator(weights);
    EXPECT_TRUE(SameBits(DrawnLogits(engine, prompt), expected));
  }
}

TEST(Cluster, APromptThatOutgrowsTheWindowReadsEachExpertOnce) {
  const EngineOptions options = {.threads = 1,
                                 .store = {.expert_cache_bytes = 0, .prefetch = false}};
  const Request request = Ask(RandomTokens(cluster::kUsesAhead / 4 + 500, 2), 1);
  Engine alone(Tiny(), options);
  const Answer expected = Session(alone).Generate(request);
  LocalCluster cluster(Workers(2, {options}));
  Engine engine = cluster.Coordinator({1, 1, 1}, options);
  const Answer answer = Session(engine).Generate(request);
  EXPECT_EQ(answer.tokens, expected.tokens);
  EXPECT_EQ(answer.prefill.experts.bytes_read, expected.prefill.experts.bytes_read);
}

TEST(Cluster, ServesACrowdWithItsCancelsAndDrafts) {
  LocalCluster cluster(Workers(2));
  Engine engine = cluster.Coordinator({1, 1, 1});
  const CrowdTally tally = RunCrowd(engine, 1, 12);
  EXPECT_GT(tally.finished, 0);
  EXPECT_GT(tally.max_running, 1);
}

TEST(Cluster, RefusesAWorkerWhoseWeightsDifferInOneBit) {
  const TempDir dir;
  std::filesystem::copy(Tiny(), dir.path());
  const std::string name = "model-00002-of-000014.safetensors";
  std::string bytes = ReadFile(dir.path() / name);
  bytes[bytes.size() - 9] ^= 1;
  WriteFile(dir.path() / name, bytes);
  EXPECT_THAT(
      [&] {
        LocalCluster({{}, {.model = dir.path()}}).Coordinator({});
      },
      FailsWith(ErrorKind::kCluster, "rank 2 has another model", name));
}

TEST(Cluster, RefusesAnotherVersionAndNamesAWorkerThatCannotStart) {
  const auto starting = [](const LocalCluster::WorkerSetup& second) {
    return [second] { LocalCluster({{}, second}).Coordinator({}); };
  };
  EXPECT_THAT(starting({.version = "2"}), FailsWith(ErrorKind::kCluster, "rank 2 runs Sluice 2"));
  EXPECT_THAT(starting({.model = Tiny() / "absent"}),
              FailsWith(ErrorKind::kCluster, "rank 2: ", "absent"));
  EXPECT_THAT(starting({.model = DataDir() / "families" / "qwen3_moe"}),
              FailsWith(ErrorKind::kCluster, "rank 2 has another model"));
}

}  // namespace
}  // namespace sluice::test

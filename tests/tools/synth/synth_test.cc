#include "tools/synth/synth.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <openssl/sha.h>
#include <zlib.h>

#include "model/checkpoint/checkpoint.h"
#include "model/families/families.h"
#include "model/families/kimi.h"
#include "support/errors.h"
#include "support/files.h"
#include "tools/synth/k3_config.h"
#include "tools/synth/random_weights.h"
#include "tools/synth/stand_in_folder.h"
#include "weights/safetensors/model_folder.h"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

std::map<fs::path, std::string> Contents(const fs::path& folder) {
  std::map<fs::path, std::string> files;
  for (const fs::path& file : fs::directory_iterator(folder))
    files[file.filename()] = ReadFile(file);
  return files;
}

// The fields of each line but the first.
std::vector<std::vector<std::string>> ReadTable(const fs::path& path) {
  std::ifstream lines(path);
  std::vector<std::vector<std::string>> rows;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    rows.emplace_back(std::istream_iterator<std::string>(fields),
                      std::istream_iterator<std::string>());
  }
  return {rows.begin() + 1, rows.end()};
}

std::string Gunzip(const fs::path& path) {
  gzFile file = gzopen(path.c_str(), "rb");
  std::string text;
  std::array<char, 1 << 16> block;
  for (int got; (got = gzread(file, block.data(), block.size())) > 0;)
    text.append(block.data(), got);
  gzclose(file);
  return text;
}

// The JSON after a shard's length.
std::string HeaderJson(const File& shard) {
  uint64_t length = 0;
  shard.Read(0, std::as_writable_bytes(std::span(&length, 1)));
  std::string json(length, '\0');
  shard.Read(8, std::as_writable_bytes(std::span(json)));
  return json;
}

std::string Sha256(const std::string& text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest;
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

template <typename T>
std::vector<T> RandomValues(const PlannedTensor& tensor) {
  std::vector<T> values(tensor.elements());
  FillRandomWeights(tensor, 1, 0, std::as_writable_bytes(std::span(values)));
  return values;
}

TEST(Hollow, OpensAtFullSize) {
  const TempDir folder;
  ASSERT_TRUE(WriteHollow(folder.path()));
  const Checkpoint checkpoint =
      OpenCheckpoint(SystemStorage(), folder.path(), {.mostly_holes = true});
  EXPECT_EQ(StandInKind(SystemStorage(), folder.path()), "hollow");
  EXPECT_EQ(checkpoint.architecture.layers.at(92).moe()->experts.size(), 896);
  EXPECT_EQ(checkpoint.config.end_tokens, std::vector<TokenId>{163586});
  uint64_t bytes = 0;
  for (const fs::path& file : fs::directory_iterator(folder.path())) {
    if (file.extension() == ".safetensors") bytes += fs::file_size(file);
  }
  EXPECT_EQ(bytes, 1'560'936'091'448);
  EXPECT_THAT([&] { OpenCheckpoint(SystemStorage(), folder.path()); },
              FailsWith(ErrorKind::kCheckpoint, "model-00001-of-000096.safetensors", "hole"));
}

TEST(Hollow, HasThePublishedLayoutAndOpensWithThePublishedMetadata) {
  SLUICE_NEED_REFERENCE();
  const fs::path real = ReferenceDir() / "k3";
  const TempDir folder;
  ASSERT_TRUE(WriteHollow(folder.path(), {.metadata_from = real}));
  for (const char* name :
       {"config.json", "generation_config.json", "tiktoken.model", "tokenizer_config.json"}) {
    EXPECT_TRUE(ReadFile(folder.path() / name) == ReadFile(real / name)) << name;
  }
  WriteFile(folder.path() / kIndexFile, Gunzip(real / "model.safetensors.index.json.gz"));
  const Checkpoint checkpoint =
      OpenCheckpoint(SystemStorage(), folder.path(), {.mostly_holes = true});

  const auto shards = ReadTable(real / "shards.tsv");
  ASSERT_EQ(shards.size(), 96);
  std::vector<std::string> headers;
  for (const std::vector<std::string>& row : shards) {
    const std::unique_ptr<File> shard = SystemStorage().Open(folder.path() / row[0]);
    ASSERT_NE(shard, nullptr) << row[0];
    const size_t layer = headers.size();
    const std::string& header = headers.emplace_back(HeaderJson(*shard));
    const std::string experts_begin =
        layer >= 1 && layer < 93
            ? std::to_string(
                  checkpoint.architecture.layers[layer].moe()->experts[0].gate.codes.offset)
            : "-";
    EXPECT_THAT(row, testing::ElementsAre(row[0], std::to_string(shard->size()),
                                          std::to_string(header.size()),
                                          std::to_string(ReadSafetensorsHeader(*shard).size()),
                                          experts_begin, Sha256(header)));
  }
  for (std::vector<std::string>& row : ReadTable(real / "tensors.tsv")) {
    std::replace(row[3].begin(), row[3].end(), 'x', ',');
    const std::string entry =
        fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", row[1], row[2],
                    row[3], row[4], row[5]);
    ASSERT_NE(headers.at(std::stoul(row[0]) - 1).find(entry), std::string::npos) << entry;
  }
}

TEST(Slab, HasFourRealLayersAndCanBeCancelledBeforeItWrites) {
  const KimiConfig config =
      ReadKimiConfig(ConfigObject::Parse(K3ConfigJson({4, 64, 8192}), "slab"), /*nested=*/true);
  EXPECT_TRUE(config.kinds[2].kda && !config.kinds[3].kda && !config.kinds[0].moe);
  EXPECT_EQ(config.end_tokens, std::vector<TokenId>{7938});

  const TempDir folder;
  EXPECT_FALSE(WriteSlab(folder.path(), {.progress = [](uint64_t, uint64_t total) {
                           EXPECT_NEAR(total, 9.29e9, 1e7);
                           return false;
                         }}));
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST(Synth, WritesTheHeadersOfThePublishedWriter) {
  const TempDir folder;
  ASSERT_TRUE(WriteRandomCheckpoint(folder.path(), TinyConfigJson()));
  const Checkpoint ours = OpenCheckpoint(SystemStorage(), folder.path());
  const Checkpoint golden = OpenCheckpoint(SystemStorage(), DataDir() / "k3-tiny");
  EXPECT_EQ(StandInKind(SystemStorage(), folder.path()), "random");
  ASSERT_EQ(ours.shards.size(), golden.shards.size());
  for (size_t i = 0; i < ours.shards.size(); ++i) {
    EXPECT_TRUE(HeaderJson(*ours.shards[i]) == HeaderJson(*golden.shards[i])) << i;
  }
}

TEST(Synth, BytesDependOnTheSeedAlone) {
  const TempDir folder;
  WriteRandomCheckpoint(folder.path(), TinyConfigJson(), {.seed = 7});
  const auto first = Contents(folder.path());
  WriteRandomCheckpoint(folder.path(), TinyConfigJson(), {.seed = 7, .threads = 3});
  EXPECT_TRUE(Contents(folder.path()) == first);
  WriteRandomCheckpoint(folder.path(), TinyConfigJson(), {.seed = 8});
  EXPECT_FALSE(Contents(folder.path()) == first);
}

TEST(Synth, AnInterruptedRunIsMarkedAndCanBeRepeated) {
  const TempDir folder;
  WriteRandomCheckpoint(folder.path(), TinyConfigJson());
  for (const double share : {0.5, 1.0}) {
    const auto progress = [&](uint64_t done, uint64_t total) { return done < share * total; };
    EXPECT_FALSE(WriteRandomCheckpoint(folder.path(), TinyConfigJson(), {.progress = progress}));
    EXPECT_EQ(StandInKind(SystemStorage(), folder.path()), kUnfinishedStandIn);
  }
  EXPECT_TRUE(WriteRandomCheckpoint(folder.path(), TinyConfigJson()));
  EXPECT_NO_THROW(OpenCheckpoint(SystemStorage(), folder.path()));
}

TEST(Synth, NeverLosesTheUsersFiles) {
  const TempDir temp;
  const fs::path folder = temp.path() / "new" / "model";
  WriteRandomCheckpoint(folder, TinyConfigJson());
  WriteFile(folder / "notes.txt", "mine");
  WriteRandomCheckpoint(folder, TinyConfigJson());
  EXPECT_EQ(ReadFile(folder / "notes.txt"), "mine");

  WriteFile(folder / kConfigFile, "mine");
  fs::last_write_time(folder / kConfigFile,
                      fs::last_write_time(folder / kStandInFile) + std::chrono::seconds(5));
  const auto before = Contents(folder);
  EXPECT_THAT([&] { WriteRandomCheckpoint(folder, TinyConfigJson()); },
              FailsWith(ErrorKind::kInput, "config.json", "would be lost"));
  EXPECT_TRUE(Contents(folder) == before);

  for (const fs::path& taken : {temp.path(), folder / "notes.txt"}) {
    EXPECT_THAT([&] { WriteRandomCheckpoint(taken, TinyConfigJson()); },
                FailsWith(ErrorKind::kInput, taken.string(), "new folder"));
  }
}

TEST(Synth, ChecksTheFreeSpaceFirst) {
  const TempDir temp;
  const std::string petabytes = R"({"model_type": "kimi_linear", "num_hidden_layers": 1,
      "hidden_size": 16000000, "vocab_size": 16000000, "intermediate_size": 16000000,
      "rms_norm_eps": 1e-5, "hidden_act": "silu", "linear_attn_config":
      {"kda_layers": [1], "num_heads": 1, "head_dim": 1, "short_conv_kernel_size": 1}})";
  EXPECT_THAT([&] { WriteRandomCheckpoint(temp.path() / "model", petabytes); },
              FailsWith(ErrorKind::kIo, "needs", "free"));
  EXPECT_TRUE(fs::is_empty(temp.path()));
}

TEST(RandomWeights, MatricesAreBellShapedWhateverThePieces) {
  const PlannedTensor matrix{.name = "m", .shape = {1000, 400}};
  const std::vector<uint16_t> values = RandomValues<uint16_t>(matrix);
  double variance = 0;
  double kurtosis = 0;
  for (const uint32_t bits : values) {
    const double x = std::bit_cast<float>(bits << 16) * std::sqrt(400.0);
    variance += x * x / values.size();
    kurtosis += x * x * x * x / values.size();
  }
  EXPECT_NEAR(variance, 1, 0.03);
  EXPECT_NEAR(kurtosis, 3, 0.25);

  std::array<uint16_t, 7> piece;
  FillRandomWeights(matrix, 1, 32, std::as_writable_bytes(std::span(piece)));
  EXPECT_TRUE(std::equal(piece.begin(), piece.end(), values.begin() + 16));
}

TEST(RandomWeights, ExpertsHaveTheRealFrequencies) {
  std::array<double, 256> percent{};
  const auto codes = RandomValues<uint8_t>({"c", TensorRole::kMxfp4Codes, DType::kU8, {200, 1792}});
  for (const uint8_t pair : codes) {
    for (const int code : {pair & 15, pair >> 4}) percent[code] += 50.0 / codes.size();
  }
  const std::array<double, 8> magnitudes = {11.6, 22.1, 19.2, 15.3, 15.3, 10.5, 5.1, 1.0};
  for (size_t code = 0; code < 16; ++code)
    EXPECT_NEAR(percent[code], magnitudes[code % 8] / 2, 0.3);

  const auto scales =
      RandomValues<uint8_t>({"s", TensorRole::kMxfp4Scales, DType::kU8, {3072, 112}});
  for (const uint8_t scale : scales) percent[scale] += 100.0 / scales.size();
  EXPECT_NEAR(percent[120], 15.4, 0.3);
  EXPECT_NEAR(percent[121], 84.1, 0.3);
  EXPECT_NEAR(percent[122], 0.5, 0.1);
}

TEST(RandomWeights, PaddingIsZero) {
  const auto values = RandomValues<float>({"a", TensorRole::kDecayRate, DType::kF32, {5}, 2});
  EXPECT_THAT(values, testing::ElementsAre(testing::Ne(0), testing::Ne(0), testing::Ne(0), 0, 0));
}

}  // namespace
}  // namespace sluice::test

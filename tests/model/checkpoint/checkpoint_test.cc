#include "model/checkpoint/checkpoint.h"

#include <fcntl.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <optional>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "support/errors.h"
#include "support/files.h"
#include "support/named_tensors.h"
#include "weights/safetensors/safetensors.h"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using testing::HasSubstr;

template <typename... Parts>
auto Refused(const Parts&... parts) {
  return FailsWith(ErrorKind::kCheckpoint, parts...);
}

TEST(Safetensors, ListsTensorsOfAnyTypeByOffset) {
  const std::string json = R"({"__metadata__": {"format": "pt"},
      "b": {"dtype": "F4", "shape": [1, 1, 1, 2, 3], "data_offsets": [8, 11]},
      "a\u00e9": {"data_offsets": [0, 8], "shape": [], "dtype": "I64"},
      "none": {"dtype": "F32", "shape": [0, 9], "data_offsets": [8, 8]}}   )";
  const std::vector<HeaderEntry> entries = ParseSafetensorsHeader(json, 8 + json.size() + 11, "f");
  ASSERT_EQ(entries.size(), 3);
  EXPECT_EQ(entries[0].name, "a\xC3\xA9");
  EXPECT_EQ(entries[2].dtype, "F4");
  EXPECT_EQ(entries[2].shape, (Shape{1, 1, 1, 2, 3}));
  EXPECT_EQ(entries[2].range.offset, 8 + json.size() + 8);
  EXPECT_EQ(entries[2].range.bytes, 3);
}

TEST(Safetensors, RefusesBadEntries) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"("shape": [8], "data_offsets": [0, 8],)", "valid JSON"},
      {R"("shape": [8])", "lacks"},
      {R"("shape": 8, "data_offsets": [0, 8])", "lacks"},
      {R"("shape": [-8], "data_offsets": [0, 8])", "lacks"},
      {R"("shape": [8], "data_offsets": [0])", "lacks"},
      {R"("shape": [8], "data_offsets": [0, 8, 8])", "impossible"},
      {R"("shape": [8], "data_offsets": [8, 0])", "impossible"},
      {R"("shape": [8], "data_offsets": [0, 18446744073709551615])", "impossible"},
      {R"("shape": [8], "data_offsets": [1, 9])", "outside the file"},
      {R"("shape": [7], "data_offsets": [0, 8])", "do not fit"},
      {R"("shape": [9223372036854775812, 2], "data_offsets": [0, 8])", "do not fit"},
      {R"("shape": [7], "data_offsets": [0, 7])", "too long"},
      {R"("shape": [8], "data_offsets": [0, 8]},
          "u": {"dtype": "U8", "shape": [1], "data_offsets": [7, 8])",
       "overlap"},
  };
  for (const auto& bad : cases) {
    const std::string json = R"({"t": {"dtype": "U8", )" + bad.first + "}}";
    EXPECT_THAT([&] { ParseSafetensorsHeader(json, 8 + json.size() + 8, "the-file"); },
                Refused("the-file", bad.second))
        << json;
  }
}

// A copy of the tiny checkpoint, to damage.
class TinyCopy : public testing::Test {
 protected:
  static constexpr const char* kIndex = "model.safetensors.index.json";
  static constexpr const char* kShard = "model-00002-of-000014.safetensors";  // Layer 1.

  struct Tensor {
    std::string dtype;
    Shape shape;
    std::string bytes;
  };
  using Tensors = std::map<std::string, Tensor>;

  TinyCopy() { fs::copy(DataDir() / "k3-tiny", folder_); }

  static std::string InLayer(const std::string& name) {
    return "language_model.model.layers.1." + name;
  }

  Checkpoint Open(const CheckpointOptions& options = {}) const {
    return OpenCheckpoint(SystemStorage(), folder_, options);
  }
  std::function<void()> Opening() const {
    return [this] { Open(); };
  }

  void EditJson(const char* name, const std::function<void(Json&)>& edit) const {
    Json json = Json::parse(ReadFile(folder_ / name));
    edit(json);
    WriteFile(folder_ / name, json.dump());
  }

  void Overwrite(size_t offset, const std::string& bytes) const {
    WriteFile(folder_ / kShard, ReadFile(folder_ / kShard).replace(offset, bytes.size(), bytes));
  }

  static Tensors Load(const fs::path& path) {
    const std::string contents = ReadFile(path);
    Tensors tensors;
    for (const HeaderEntry& entry : ReadSafetensorsHeader(*SystemStorage().Open(path))) {
      tensors[entry.name] = {entry.dtype, entry.shape,
                             contents.substr(entry.range.offset, entry.range.bytes)};
    }
    return tensors;
  }

  // Unlike the published files: with metadata, unpadded, and in reverse order of name.
  static void Save(const fs::path& path, const Tensors& tensors) {
    Json header = {{"__metadata__", {{"format", "pt"}}}};
    std::string data;
    for (auto it = tensors.rbegin(); it != tensors.rend(); ++it) {
      const Tensor& tensor = it->second;
      header[it->first] = {{"dtype", tensor.dtype},
                           {"shape", tensor.shape},
                           {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
      data += tensor.bytes;
    }
    const std::string json = header.dump();
    const uint64_t length = json.size();
    WriteFile(path, std::string(reinterpret_cast<const char*>(&length), 8) + json + data);
  }

  // Adds, replaces or removes a tensor of layer 1, in both the shard and the index.
  void Put(const std::string& name, const std::optional<Tensor>& tensor) const {
    Tensors tensors = Load(folder_ / kShard);
    tensors.erase(name);
    if (tensor) tensors[name] = *tensor;
    Save(folder_ / kShard, tensors);
    EditJson(kIndex, [&](Json& index) {
      index["weight_map"].erase(name);
      if (tensor) index["weight_map"][name] = kShard;
    });
  }

  static std::string Filler(size_t bytes) { return std::string(bytes, '<'); }

  static std::string BytesOf(const Checkpoint& checkpoint, const TensorRef& tensor) {
    return ReadFile(checkpoint.shards[tensor.shard]->path()).substr(tensor.offset, tensor.bytes());
  }

  const TempDir temp_;
  const fs::path folder_ = temp_.path() / "model";
};

TEST_F(TinyCopy, LocatesTensors) {
  const Checkpoint checkpoint = Open();
  EXPECT_EQ(checkpoint.shards.size(), 12);
  EXPECT_EQ(checkpoint.max_positions, 1048576);
  const Layer& layer = checkpoint.architecture.layers[1];
  const WeightRef q = layer.attention.matrices.front();
  EXPECT_EQ(BytesOf(checkpoint, q.codes),
            Load(folder_ / kShard).at(InLayer("self_attn.q_proj.weight")).bytes);
  EXPECT_EQ(std::pair(q.rows, q.cols), std::pair(192U, 128U));
  EXPECT_EQ(BytesOf(checkpoint, layer.moe()->experts[10].down.scales),
            Load(folder_ / kShard)[InLayer("block_sparse_moe.experts.10.w2.weight_scale")].bytes);
}

TEST_F(TinyCopy, NeedsNoVisionShardsOrGenerationConfig) {
  fs::remove(folder_ / "model-00013-of-000014.safetensors");
  fs::remove(folder_ / "generation_config.json");
  WriteFile(folder_ / "model-00014-of-000014.safetensors", "junk");
  WriteFile(folder_ / "expected.safetensors", "junk");
  EXPECT_EQ(Open().config.end_tokens, std::vector<TokenId>{258});
}

TEST_F(TinyCopy, ReadsTheGenerationConfig) {
  WriteFile(folder_ / "generation_config.json", R"({"eos_token_id": 3})");
  EXPECT_EQ(Open().config.end_tokens, (std::vector<TokenId>{3, 258}));
  WriteFile(folder_ / "generation_config.json", "{");
  EXPECT_THAT(Opening(), Refused("generation_config.json", "damaged"));
}

TEST_F(TinyCopy, FollowsTheLinksOfACacheSnapshot) {
  const fs::path snapshot = temp_.path() / "snapshot";
  fs::create_directory(snapshot);
  for (const fs::path& file : fs::directory_iterator(folder_)) {
    fs::create_symlink("../model" / file.filename(), snapshot / file.filename());
  }
  EXPECT_EQ(OpenCheckpoint(SystemStorage(), snapshot).shards.size(), 12);
}

TEST_F(TinyCopy, OpensOneFileWithoutAnIndex) {
  const Checkpoint sharded = Open();
  Tensors all = {{"vision_tower.count", {"I64", {}, Filler(8)}}};
  for (const auto& shard : sharded.shards) all.merge(Load(shard->path()));
  fs::remove(folder_ / kIndex);
  EXPECT_THAT(Opening(), Refused(kIndex, "download"));
  Save(folder_ / "model.safetensors", all);
  const Checkpoint single = Open();
  EXPECT_EQ(single.shards.size(), 1);
  EXPECT_EQ(BytesOf(single, single.architecture.head.codes),
            BytesOf(sharded, sharded.architecture.head.codes));
}

TEST_F(TinyCopy, TakesAnIndexWithAByteOrderMarkAndEscapes) {
  std::string index = ReadFile(folder_ / kIndex);
  index.replace(index.find("lm_head"), 1, "\\u006c");
  WriteFile(folder_ / kIndex, "\xEF\xBB\xBF" + index + "\r\n");
  EXPECT_TRUE(Open().architecture.head.codes);
}

TEST_F(TinyCopy, TakesVectorsInEitherFloatAndAnyShapeOfALog) {
  Put(InLayer("input_layernorm.weight"), Tensor{"F32", {128}, Filler(512)});
  Put(InLayer("self_attn.A_log"), Tensor{"BF16", {1, 1, 3, 1}, Filler(6)});
  const Checkpoint checkpoint = Open();
  const auto bound = [&](const std::string& name) {
    const TensorRef stored = NamedTensors(checkpoint)("model.layers.1." + name);
    const auto found = std::ranges::find_if(
        checkpoint.lookups, [&](const TensorRef& each) { return each.SamePlace(stored); });
    return found != checkpoint.lookups.end() ? *found : TensorRef();
  };
  EXPECT_EQ(bound("input_layernorm.weight").dtype, DType::kF32);
  EXPECT_EQ(bound("self_attn.A_log").bytes(), 6);
  Put(InLayer("self_attn.A_log"), Tensor{"F32", {2}, Filler(8)});
  EXPECT_THAT(Opening(), Refused(kShard, "A_log", "[2]", "[3]"));
}

TEST_F(TinyCopy, TiesAStoredHeadOnlyIfItEqualsTheEmbedding) {
  const Checkpoint untied = Open();
  const fs::path shard = untied.shards[untied.architecture.head.codes.shard]->path();
  EditJson("config.json", [](Json& json) { json["text_config"]["tie_word_embeddings"] = true; });
  Tensors tensors = Load(shard);
  std::string& head = tensors.at("language_model.lm_head.weight").bytes;
  head = BytesOf(untied, untied.architecture.embedding);
  Save(shard, tensors);
  const Architecture tied = Open().architecture;
  EXPECT_EQ(tied.head.codes.offset, tied.embedding.offset);

  head.back() ^= 1;
  Save(shard, tensors);
  const Checkpoint tuned = Open();
  EXPECT_TRUE(BytesOf(tuned, tuned.architecture.head.codes) == head);
}

TEST_F(TinyCopy, IgnoresDerivedBuffersButNoLearnedBias) {
  for (const char* name :
       {"self_attn.rotary_emb.inv_freq", "self_attn.rotary_emb._cos_cached", "self_attn.sin_cached",
        "self_attn.masked_bias", "self_attn.bias", "causal_mask", "position_ids"})
    Put(InLayer(name), Tensor{"I64", {2}, Filler(16)});
  EXPECT_EQ(Open().max_positions, 1048576);
  Put(InLayer("self_attn.q_proj.bias"), Tensor{"F32", {4}, Filler(16)});
  EXPECT_THAT(Opening(), Refused("unknown tensor", "q_proj.bias"));
}

TEST_F(TinyCopy, SaysThatKimisExpertsMayNotBeStacked) {
  Put(InLayer("block_sparse_moe.experts.gate_up_proj"), Tensor{"BF16", {2, 2, 2}, Filler(16)});
  EXPECT_THAT(Opening(), Refused("stacked experts"));
}

TEST_F(TinyCopy, AnIndexerMustBeInBothTheConfigAndTheFiles) {
  Put(InLayer("self_attn.indexer.wk.weight"), Tensor{"BF16", {4, 2}, Filler(16)});
  EXPECT_THAT(Opening(), Refused("unknown tensor"));
  EditJson("config.json", [](Json& json) {
    json["text_config"]["dsa_config"] = {
        {"index_topk", 16}, {"index_num_heads", 2}, {"index_head_dim", 4}};
  });
  EXPECT_THAT(Opening(), Refused("indexer.wq_b.weight"));
}

TEST_F(TinyCopy, RefusesWhatIsNoModelFolder) {
  EXPECT_THAT([&] { OpenCheckpoint(SystemStorage(), folder_ / kShard); }, Refused("not a folder"));
  fs::remove(folder_ / "config.json");
  EXPECT_THAT(Opening(), Refused(folder_.string(), "has no config.json"));
  fs::remove_all(folder_);
  EXPECT_THAT(Opening(), Refused(folder_.string(), "does not exist"));
}

TEST_F(TinyCopy, RefusesAMissingShard) {
  fs::remove(folder_ / kShard);
  EXPECT_THAT(Opening(), Refused(kShard, "missing (1 of the 12", "download"));
}

TEST_F(TinyCopy, RefusesAShardOfTheWrongLength) {
  fs::resize_file(folder_ / kShard, 798769);
  EXPECT_THAT(Opening(), Refused(kShard, "too long", "798769", "798768", "Download"));
  for (const size_t bytes : {798767, 100000, 1000, 5, 0}) {
    fs::resize_file(folder_ / kShard, bytes);
    EXPECT_THAT(Opening(), Refused(kShard, "too short", std::to_string(bytes), "ownload"));
  }
}

#if defined(__linux__)
TEST_F(TinyCopy, RefusesOnePunchedPageUnlessAllowed) {
  const uint64_t page =
      (NamedTensors(Open())("model.layers.1.self_attn.k_proj.weight").offset / kPageBytes + 1) *
      kPageBytes;
  const int fd = open((folder_ / kShard).c_str(), O_WRONLY);
  const int failed = fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, page, kPageBytes);
  close(fd);
  if (failed != 0) GTEST_SKIP() << "this file system has no holes";
  EXPECT_THAT(Opening(), Refused(kShard, "hole", std::to_string(page), "k_proj", "--allow-holes"));
  EXPECT_NO_THROW(Open({.allow_holes = true}));
  EXPECT_NO_THROW(Open({.mostly_holes = true}));
}
#endif

TEST_F(TinyCopy, RefusesADownloadIntoReservedSpace) {
  Overwrite(700000, std::string(98768, '\0'));
  EXPECT_THAT(Opening(), Refused(kShard, "zeros", "unfinished download"));
  EXPECT_NO_THROW(Open({.allow_holes = true}));
  Overwrite(0, std::string(4096, '\0'));
  EXPECT_THAT([&] { Open({.allow_holes = true}); }, Refused(kShard, "unfinished download"));
}

TEST_F(TinyCopy, RefusesADamagedHeader) {
  Overwrite(8, "x");
  EXPECT_THAT(Opening(), Refused(kShard, "damaged header", "Download"));
  Overwrite(0, "<!DOCTYPE html>");
  EXPECT_THAT(Opening(), Refused(kShard, "damaged header", "Download"));
}

TEST_F(TinyCopy, RefusesGitLfsPointers) {
  for (const char* name : {kShard, kIndex, "config.json"}) {
    WriteFile(folder_ / name, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
    EXPECT_THAT(Opening(), Refused(name, "git lfs pull"));
  }
}

TEST_F(TinyCopy, RefusesWrongMissingAndUnknownTensors) {
  const std::string unknown = InLayer("self_attn.b_proj.bias");
  Put(unknown, Tensor{"BF16", {3}, Filler(6)});
  EXPECT_THAT(Opening(), Refused("unknown tensor", unknown));

  const std::string name = InLayer("self_attn.b_proj.weight");
  Put(name, Tensor{"F32", {3, 128}, Filler(1536)});
  EXPECT_THAT(Opening(), Refused(kShard, name, "F32", "BF16"));
  Put(name, Tensor{"BF16", {128, 3}, Filler(768)});
  EXPECT_THAT(Opening(), Refused(kShard, name, "[128, 3]", "[3, 128]"));
  Put(name, std::nullopt);
  EXPECT_THAT(Opening(), Refused(kIndex, "lacks", name));
}

TEST_F(TinyCopy, RefusesAnIndexThatDisagreesWithAHeader) {
  const std::string ghost = InLayer("ghost");
  EditJson(kIndex, [&](Json& index) { index["weight_map"][ghost] = kShard; });
  EXPECT_THAT(Opening(), Refused(kIndex, kShard, ghost, "missing from the shard"));

  const std::string name = InLayer("self_attn.dt_bias");
  const std::string other = "model-00003-of-000014.safetensors";
  EditJson(kIndex, [&](Json& index) { index["weight_map"][name] = other; });
  EXPECT_THAT(Opening(), Refused(kIndex, kShard, name, other));
  EditJson(kIndex, [&](Json& index) { index["weight_map"].erase(name); });
  EXPECT_THAT(Opening(), Refused(kIndex, kShard, name, "missing from the index"));
}

TEST_F(TinyCopy, RefusesPathsThatLeaveTheFolder) {
  for (const std::string& path : {(folder_ / kShard).string(), std::string("../model/") + kShard,
                                  std::string("a/../../b"), std::string("..")}) {
    EditJson(kIndex, [&](Json& index) { index["weight_map"]["vision_tower.unused"] = path; });
    EXPECT_THAT(Opening(), Refused(kIndex, path, "leaves the model's folder"));
  }
}

TEST_F(TinyCopy, RefusesADamagedIndex) {
  const std::string good = ReadFile(folder_ / kIndex);
  for (const std::string& index : std::vector<std::string>{
           "", "[]", "{}", good.substr(0, good.size() / 2), R"({"weight_map": {"a": 1}})",
           R"({"weight_map": {"a": ""}})", R"({"weight_map": {"a": "b\u0000c"}})",
           R"({"weight_map": {"language_model.a": "b", "language_model.a": "b"}})"}) {
    WriteFile(folder_ / kIndex, index);
    EXPECT_THAT(Opening(), Refused(kIndex, "damaged")) << index.substr(0, 80);
  }
}

}  // namespace
}  // namespace sluice::test

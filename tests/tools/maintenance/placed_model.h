#pragma once

#include <functional>
#include <map>

#include <gmock/gmock.h>

#include "engine/session.h"
#include "model/checked_model.h"
#include "os/paths.h"
#include "support/decaying_storage.h"
#include "support/errors.h"
#include "support/files.h"
#include "tools/maintenance/place.h"
#include "tools/maintenance/verify.h"
#include "tools/synth/synth.h"
#include "weights/integrity/state_lookup.h"

namespace sluice::test {

namespace fs = std::filesystem;

// Three small layers, two of them with four experts of 26 KB, all of which every token uses.
inline constexpr std::string_view kSmallConfig = R"({"model_type": "kimi_linear",
    "quantization_config": {"quant_method": "compressed-tensors", "format": "mxfp4-pack-quantized"},
    "hidden_size": 128, "vocab_size": 100, "num_hidden_layers": 3, "intermediate_size": 64,
    "rms_norm_eps": 1e-5, "hidden_act": "silu",
    "linear_attn_config": {"kda_layers": [1, 2, 3], "num_heads": 2, "head_dim": 16,
      "short_conv_kernel_size": 4},
    "first_k_dense_replace": 1, "num_experts": 4, "num_experts_per_token": 4,
    "moe_intermediate_size": 128, "num_shared_experts": 1})";

// A small model, a state folder, and three folders for shares.
class PlacedModel : public testing::Test {
 protected:
  PlacedModel() {
    WriteRandomCheckpoint(model_, kSmallConfig);
    for (const PlaceTarget& target : targets_) fs::create_directories(target.folder);
    options_.state_dir = dir_.path() / "state";
    options_.storage = &storage_;
    options_.threads = 1;
    options_.store.expert_cache_bytes = 0;
    options_.warn = [this](const std::string& warning) { warnings_.push_back(warning); };
    plain_logits_ = LogitsWith({.threads = 1, .store = {.packing = Packing::kOff}});
    state_name_ = StateFolderName(model_, WeightsId(CheckedModel::Open(model_, {})->shards()));
  }

  std::vector<float> LogitsWith(const EngineOptions& options) {
    std::vector<float> logits;
    Engine engine(model_, options);
    answer_ = Session(engine).Generate({.prompt = {3, 1},
                                        .max_tokens = 3,
                                        .sampling = {.temperature = 0},
                                        .on_logits = [&](size_t, auto row) {
                                          logits.insert(logits.end(), row.begin(), row.end());
                                        }});
    if (answer_.error) throw Error(*answer_.error);
    drives_ = engine.store().reader().traffic();
    return logits;
  }

  // Whether a run gives the logits of the plain model. Only its own warnings are kept.
  bool RunsRight() {
    warnings_.clear();
    return LogitsWith(options_) == plain_logits_;
  }

  // Which copy serves a chunk follows the drives' pace, so one run may pass a share by. Runs until
  // `met`, and says whether it was, and every run was right.
  bool RunsRightUntil(const std::function<bool()>& met) {
    constexpr int kMaxRuns = 30;
    for (int run = 0; run < kMaxRuns && RunsRight(); ++run) {
      if (met()) return true;
    }
    return false;
  }

  PlaceReport PlaceOn(std::span<const PlaceTarget> targets) {
    return Place(model_, targets, {options_}).value();
  }
  VerifyReport Check(bool accept_changes = false) {
    return Verify(model_, accept_changes, {options_}).value();
  }

  // The folder that the model gets if it is first opened as it was written.
  StateDir State() const { return StateDir(Resolved(options_.state_dir) / state_name_); }
  fs::path Shard(int number) const {
    return model_ / fmt::format("model-{:05}-of-000004.safetensors", number);
  }
  fs::path ShareOfShard(size_t target, int number) const {
    return State().ShareFolder(targets_[target].folder) / fmt::format("shard-{:03}.share", number);
  }

  static void FlipBit(const fs::path& path, uint64_t offset) { Rewrite(path, BitAt(offset)); }

  // Each file's contents, by path.
  static std::map<fs::path, std::string> Contents(const fs::path& folder) {
    std::map<fs::path, std::string> contents;
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.is_regular_file()) contents[entry.path()] = ReadFile(entry.path());
    }
    return contents;
  }

  TempDir dir_;
  fs::path model_ = dir_.path() / "model";
  fs::path shares_ = dir_.path() / "shares";
  std::vector<PlaceTarget> targets_ = {{shares_ / "one"}, {shares_ / "two"}, {shares_ / "three"}};
  DecayingStorage storage_;
  std::string state_name_;
  EngineOptions options_;
  std::vector<std::string> warnings_;
  std::vector<float> plain_logits_;
  Answer answer_;
  std::vector<DriveTraffic> drives_;
};

}  // namespace sluice::test

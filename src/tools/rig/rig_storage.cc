#include "tools/rig/rig_storage.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "base/error.h"
#include "base/rounding.h"
#include "model/families/families.h"
#include "tools/synth/k3_config.h"
#include "tools/synth/random_weights.h"
#include "weights/safetensors/model_folder.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

using Pool = std::shared_ptr<const std::string>;

// From `offset` up to the next range, a file repeats `pool`.
struct PoolRange {
  uint64_t offset;
  Pool pool;
  bool experts = false;
};

class RigFile final : public File {
 public:
  RigFile(fs::path path, uint64_t size, std::vector<PoolRange> ranges)
      : path_(std::move(path)), size_(size), ranges_(std::move(ranges)) {}

  const fs::path& path() const override { return path_; }
  uint64_t size() const override { return size_; }
  uint64_t device() const override { return 0; }
  uint64_t stamp() const override { return 0; }
  bool direct() const override { return true; }
  std::optional<ByteRange> FindHole() const override { return std::nullopt; }

  void Read(uint64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const auto next = std::ranges::upper_bound(ranges_, offset, {}, &PoolRange::offset);
      const PoolRange& range = *(next - 1);
      const size_t within = (offset - range.offset) % range.pool->size();
      const size_t bytes =
          std::min<uint64_t>({out.size(), range.pool->size() - within,
                              (next == ranges_.end() ? size_ : next->offset) - offset});
      const char* from = range.pool->data() + within;
      if (!range.experts || !SeemsEqual(from, out.first(bytes)))
        std::memcpy(out.data(), from, bytes);
      offset += bytes;
      out = out.subspan(bytes);
    }
  }

  void ReadPages(uint64_t offset, std::span<std::byte> out) const override {
    Read(offset, out.first(std::min<uint64_t>(out.size(), size_ - offset)));
  }

 private:
  // Compares only a few bytes of every chunk. If that ever gave a wrong answer, the chunk's
  // checksum would fail.
  static bool SeemsEqual(const char* from, std::span<const std::byte> out) {
    constexpr size_t kSampleBytes = 32;
    if (out.size() % kPageBytes != 0) return false;
    for (size_t at = 0; at < out.size(); at += 32 * kPageBytes) {
      if (std::memcmp(from + at, &out[at], kSampleBytes) != 0) return false;
    }
    return std::memcmp(from + out.size() - kSampleBytes, out.last(kSampleBytes).data(),
                       kSampleBytes) == 0;
  }

  fs::path path_;
  uint64_t size_;
  std::vector<PoolRange> ranges_;
};

class Pools {
 public:
  Pool Of(const PlannedTensor& tensor) {
    // This is no multiple of a row's size, so that rows differ.
    constexpr uint64_t kPoolBytes = 4'000'048;
    Pool& pool = pools_[{tensor.role, tensor.dtype, tensor.shape}];
    if (!pool) pool = MakePool(Weights(tensor, std::min(tensor.bytes(), kPoolBytes)));
    return pool;
  }

  // Returns the one expert that all experts repeat. The first six of `tensors` must be an expert's:
  // the codes and scales of three matrices.
  Pool OfExperts(std::span<const PlannedTensor> tensors) {
    if (expert_) return expert_;
    std::string bytes;
    for (const PlannedTensor& tensor : tensors.first(6)) bytes += Weights(tensor, tensor.bytes());
    SLUICE_CHECK(bytes.size() % kPageBytes == 0);
    return expert_ = MakePool(std::move(bytes));
  }

  static Pool MakePool(std::string bytes) {
    return std::make_shared<std::string>(std::move(bytes));
  }

 private:
  static std::string Weights(const PlannedTensor& tensor, uint64_t bytes) {
    std::string weights(bytes, '\0');
    FillRandomWeights(tensor, 0, 0, std::as_writable_bytes(std::span(weights)));
    return weights;
  }

  std::map<std::tuple<TensorRole, DType, Shape>, Pool> pools_;
  Pool expert_;
};

std::shared_ptr<const File> ShardFile(const fs::path& path, ShardPlan shard, Pools& pools) {
  // The experts come last in a shard. The header is padded so that they start on a page boundary,
  // and so have the same offset in every read buffer.
  const auto experts = std::ranges::find(shard.tensors, DType::kU8, &PlannedTensor::dtype);
  if (experts != shard.tensors.end()) {
    shard.header.resize(
        RoundUp(shard.header.size() + experts->offset, kPageBytes) - experts->offset, ' ');
    const uint64_t length = shard.header.size() - kHeaderLengthBytes;
    std::memcpy(shard.header.data(), &length, kHeaderLengthBytes);
  }
  std::vector<PoolRange> ranges = {{0, Pools::MakePool(shard.header)}};
  for (const PlannedTensor& tensor : std::span(shard.tensors.begin(), experts)) {
    ranges.push_back({shard.header.size() + tensor.offset, pools.Of(tensor)});
  }
  if (experts != shard.tensors.end()) {
    ranges.push_back({shard.header.size() + experts->offset,
                      pools.OfExperts({experts, shard.tensors.end()}), true});
  }
  return std::make_shared<RigFile>(path, shard.file_bytes(), std::move(ranges));
}

}  // namespace

RigStorage::RigStorage(size_t layers, std::vector<std::shared_ptr<SimulatedDrive>> homes) {
  const std::string config = K3ConfigJson({.layers = layers});
  const std::vector<ShardPlan> shards =
      PlanShards(ParseModelConfig(config, std::string(kConfigFile)));
  for (const auto& [name, text] :
       {std::pair(kConfigFile, config), std::pair(kIndexFile, IndexJson(shards))}) {
    const fs::path path = fs::path(kFolder) / name;
    files_[name] = {std::make_shared<RigFile>(path, text.size(),
                                              std::vector<PoolRange>{{0, Pools::MakePool(text)}}),
                    homes.front()};
  }
  Pools pools;
  for (size_t i = 0; i < shards.size(); ++i) {
    const size_t home = i % homes.size();
    const fs::path place = fs::path(kFolder) / std::to_string(home + 1) / shards[i].file_name;
    files_[shards[i].file_name] = {ShardFile(place, shards[i], pools), homes[home]};
  }
}

std::unique_ptr<File> RigStorage::Open(const fs::path& path) {
  const auto entry = files_.find(path.filename());
  return entry == files_.end() ? nullptr : OnDrive(entry->second.file, entry->second.drive);
}

std::shared_ptr<const File> RigStorage::Unthrottled(const File& file) const {
  return files_.at(file.path().filename()).file;
}

}  // namespace sluice

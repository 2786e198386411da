#include "tools/rig/rig_storage.h"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "base/error.h"
#include "base/hash.h"
#include "base/rounding.h"
#include "model/families/families.h"
#include "tools/synth/random_weights.h"
#include "weights/drives/chunks.h"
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
    ForEachPiece({offset, out.size()}, [&](const PoolRange& range, const char* from, size_t bytes) {
      if (!range.experts || !SeemsEqual(from, out.first(bytes), range.pool->size()))
        std::memcpy(out.data(), from, bytes);
      out = out.subspan(bytes);
    });
  }

  // Calls fn(range, place in its pool, bytes) for the pieces of which `wanted` consists.
  template <typename Fn>
  void ForEachPiece(ByteRange wanted, const Fn& fn) const {
    for (uint64_t offset = wanted.offset; offset < std::min(wanted.end(), size_);) {
      const auto next = std::ranges::upper_bound(ranges_, offset, {}, &PoolRange::offset);
      const PoolRange& range = *(next - 1);
      const size_t within = (offset - range.offset) % range.pool->size();
      const size_t bytes =
          std::min<uint64_t>({wanted.end() - offset, range.pool->size() - within,
                              (next == ranges_.end() ? size_ : next->offset) - offset});
      fn(range, range.pool->data() + within, bytes);
      offset += bytes;
    }
  }

  void ReadPages(uint64_t offset, std::span<std::byte> out) const override {
    Read(offset, out.first(std::min<uint64_t>(out.size(), size_ - offset)));
  }

 private:
  // Compares only a few bytes of every chunk. If that ever gave a wrong answer, the chunk's
  // checksum would fail.
  static bool SeemsEqual(const char* from, std::span<const std::byte> out, size_t tensor_bytes) {
    constexpr size_t kSampleBytes = 32;
    const size_t step = RoundUp(tensor_bytes / kStripeChunks + 1, kPageBytes);
    if (out.size() % kPageBytes != 0) return false;
    for (size_t at = 0; at < out.size(); at += step) {
      if (std::memcmp(from + at, &out[at], kSampleBytes) != 0) return false;
    }
    return std::memcmp(from + out.size() - kSampleBytes, out.last(kSampleBytes).data(),
                       kSampleBytes) == 0;
  }

  fs::path path_;
  uint64_t size_;
  std::vector<PoolRange> ranges_;
};

// Returns what follows an expert's number in the name of its tensor, or "" for any other tensor.
std::string_view ExpertPart(const PlannedTensor& tensor) {
  constexpr std::string_view kModule = ".experts.";
  const size_t at = tensor.name.find(kModule);
  if (at == std::string::npos) return {};
  return std::string_view(tensor.name)
      .substr(tensor.name.find_first_not_of("0123456789", at + kModule.size()));
}

class Pools {
 public:
  Pool Of(const PlannedTensor& tensor) {
    // This is no multiple of a row's size, so that rows differ.
    constexpr uint64_t kPoolBytes = 4'000'048;
    const std::string_view part = ExpertPart(tensor);
    // A tensor of three dimensions stacks all experts of a layer.
    const uint64_t bytes = tensor.integers ? tensor.bytes()
                           : part.empty()
                               ? std::min(tensor.bytes(), kPoolBytes)
                               : tensor.bytes() / (tensor.shape.size() == 3 ? tensor.shape[0] : 1);
    Pool& pool = pools_[{tensor.role, tensor.dtype, tensor.shape,
                         std::string(tensor.integers ? tensor.name : part)}];
    if (pool) return pool;
    std::string weights(bytes, '\0');
    FillRandomWeights(tensor, 0, 0, std::as_writable_bytes(std::span(weights)));
    return pool = MakePool(std::move(weights));
  }

  const Pool& zeros() const { return zeros_; }

  static Pool MakePool(std::string bytes) {
    return std::make_shared<std::string>(std::move(bytes));
  }

 private:
  std::map<std::tuple<TensorRole, DType, Shape, std::string>, Pool> pools_;
  Pool zeros_ = MakePool(std::string(kPageBytes, '\0'));
};

// Each tensor of an expert gets pages of its own, so that all experts lie alike in a read buffer.
void AlignExperts(ShardPlan& shard) {
  uint64_t end = 0;
  for (PlannedTensor& tensor : shard.tensors) {
    const size_t unit = ExpertPart(tensor).empty() ? 1 : kPageBytes;
    tensor.offset = RoundUp(end, unit);
    end = RoundUp(tensor.offset + tensor.bytes(), unit);
  }
  WriteHeader(shard, kPageBytes);
}

std::shared_ptr<const File> ShardFile(const fs::path& path, ShardPlan shard, Pools& pools) {
  AlignExperts(shard);
  std::vector<PoolRange> ranges = {{0, Pools::MakePool(shard.header)}};
  uint64_t end = shard.header.size();
  for (const PlannedTensor& tensor : shard.tensors) {
    const uint64_t offset = shard.header.size() + tensor.offset;
    if (end < offset) ranges.push_back({end, pools.zeros()});
    ranges.push_back({offset, pools.Of(tensor), !ExpertPart(tensor).empty()});
    end = offset + tensor.bytes();
  }
  return std::make_shared<RigFile>(path, shard.file_bytes(), std::move(ranges));
}

}  // namespace

RigStorage::RigStorage(const std::string& config_json,
                       std::vector<std::shared_ptr<SimulatedDrive>> homes) {
  const std::vector<ShardPlan> shards =
      PlanShards(ParseModelConfig(config_json, std::string(kConfigFile)));
  for (const auto& [name, text] :
       {std::pair(kConfigFile, config_json), std::pair(kIndexFile, IndexJson(shards))}) {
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

uint64_t RigStorage::ContentOf(const File& file, ByteRange range) const {
  uint64_t hash = 0;
  static_cast<const RigFile&>(*files_.at(file.path().filename()).file)
      .ForEachPiece(range, [&](const PoolRange&, const char* from, size_t bytes) {
        hash = Scramble(Scramble(hash ^ reinterpret_cast<uintptr_t>(from)) ^ bytes);
      });
  return hash;
}

}  // namespace sluice

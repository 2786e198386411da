#include "tools/rig/rig.h"

#include <algorithm>
#include <bit>
#include <map>

#include "base/thread_pool.h"
#include "engine/scheduler/scheduler.h"
#include "model/families/families.h"
#include "tools/maintenance/share_layout.h"
#include "tools/synth/cut_config.h"
#include "tools/synth/k3_config.h"

namespace sluice {
namespace {

// A share's file that is never written: each read is redirected to the original, `bytes`. The
// share's header cannot be read.
class MappedShare final : public ForwardingFile {
 public:
  MappedShare(const ChunkMap& chunks, const ShareMap& map, std::shared_ptr<const File> bytes)
      : ForwardingFile(std::move(bytes)), size_(map.file_bytes()) {
    for (size_t i = 0; i < chunks.stripes().size(); ++i) {
      const Stripe& stripe = chunks.stripes()[i];
      for (const ChunkSet part : map[i].PartsOf(map[i].chunks)) {
        if (part == 0) continue;
        const size_t first = std::countr_zero(part);
        origins_[map[i].OffsetOf(stripe, first)] = stripe.PagesOf(first, 1).offset;
      }
    }
  }

  uint64_t size() const override { return size_; }

  // The Reader asks only for ranges that are contiguous in the original too.
  void ReadPages(uint64_t offset, std::span<std::byte> out) const override {
    const auto [start, origin] = *std::prev(origins_.upper_bound(offset));
    ForwardingFile::ReadPages(origin + (offset - start), out);
  }

 private:
  uint64_t size_;
  std::map<uint64_t, uint64_t> origins_;  // Maps offsets in the share to those in the original.
};

// Returns the checksum of each chunk of `source`. Of stripes with the same bytes, as all experts
// have, only the first is read.
std::vector<uint64_t> RigSums(const Source& source, const RigStorage& storage, ThreadPool& pool) {
  const std::shared_ptr<const File> bytes = storage.Unthrottled(*source.file);
  const std::span<const Stripe> stripes = source.chunks.stripes();
  std::map<std::pair<uint64_t, uint32_t>, const Stripe*> first_with_content;
  std::vector<const Stripe*> originals;
  originals.reserve(stripes.size());
  for (const Stripe& stripe : stripes) {
    const std::pair content(storage.ContentOf(*source.file, stripe.pages), stripe.chunk_bytes);
    originals.push_back(first_with_content.try_emplace(content, &stripe).first->second);
  }
  std::vector<uint64_t> sums(source.chunks.chunk_count());
  std::vector<Pages> buffers(pool.size());
  for (Pages& buffer : buffers) buffer = Pages(ChunkMap::kLargestStripeBytes / kStripeChunks);
  pool.Run(stripes.size(), [&](size_t index, size_t worker) {
    const Stripe& stripe = stripes[index];
    for (size_t chunk = 0; chunk < stripe.chunks() && originals[index] == &stripe; ++chunk) {
      const ByteRange pages = stripe.PagesOf(chunk, 1);
      bytes->ReadPages(pages.offset, {buffers[worker].data(), pages.bytes});
      sums[stripe.first_chunk + chunk] = source.SumOf(stripe, chunk, buffers[worker].data());
    }
  });
  for (size_t i = 0; i < stripes.size(); ++i) {
    if (originals[i] != &stripes[i])
      std::copy_n(&sums[originals[i]->first_chunk], stripes[i].chunks(),
                  &sums[stripes[i].first_chunk]);
  }
  return sums;
}

std::string RigConfigJson(const RigOptions& options) {
  const auto with_layers = [&](size_t layers) {
    return options.model.empty() ? K3ConfigJson({.layers = std::min(layers, K3Extent().layers)})
                                 : CutConfigJson(options.model, {.layers = layers});
  };
  const ModelConfig whole = ParseModelConfig(with_layers(SIZE_MAX), "the rig");
  const size_t layers = options.layers.value_or(whole.layers);
  if (whole.moe.experts == 0) Fail(ErrorKind::kUsage, "the rig needs a model with experts.");
  if (layers < 2 || layers > whole.layers)
    Fail(ErrorKind::kUsage, "the rig has from 2 to {} layers.", whole.layers);
  if (options.homes > layers)
    Fail(ErrorKind::kUsage, "the rig's {} layers cannot lie on {} drives.", layers, options.homes);
  return with_layers(layers);
}

std::vector<std::shared_ptr<SimulatedDrive>> MakeDrives(const RigOptions& options) {
  if (options.homes == 0 || options.homes > options.drives.size()) {
    Fail(ErrorKind::kUsage, "the rig's shards cannot lie on {} of {} drives.", options.homes,
         options.drives.size());
  }
  std::vector<std::shared_ptr<SimulatedDrive>> drives;
  drives.reserve(options.drives.size());
  for (const RigDrive& drive : options.drives) {
    drives.push_back(std::make_shared<SimulatedDrive>(drives.size(), drive.bytes_per_second));
  }
  return drives;
}

}  // namespace

Rig::Rig(const RigOptions& rig, EngineOptions options)
    : options_(rig),
      drives_(MakeDrives(rig)),
      storage_(RigConfigJson(rig),
               {drives_.begin(), drives_.begin() + static_cast<ptrdiff_t>(rig.homes)}) {
  options.storage = &storage_;
  options.state_dir.clear();
  options.simulated_files = true;
  engine_.emplace(RigStorage::kFolder, std::move(options));
  const Sources& shards = engine_->store().shards();
  ThreadPool pool(CpuOptionsOf(engine_->options()).threads);
  for (const std::shared_ptr<Source>& shard : shards) {
    shard->sums = RigSums(*shard, storage_, pool);
  }
  Scheduler(*engine_).Plan(1);
  AddShares(shards);
}

double Rig::bytes_per_second() const {
  double sum = 0;
  for (const RigDrive& drive : options_.drives) sum += drive.bytes_per_second;
  return sum;
}

void Rig::AddShares(const Sources& shards) {
  Placement placement;
  std::vector<SurveyedDrive> surveyed;
  for (size_t d = 0; d < drives_.size(); ++d) {
    const auto folder = std::filesystem::path(RigStorage::kFolder) / std::to_string(d + 1);
    placement.folders.push_back({.path = folder});
    surveyed.push_back({.path = folder,
                        .device = d,
                        .folder = d,
                        .room_bytes = options_.drives[d].room_bytes.value_or(UINT64_MAX),
                        .together_bytes_per_second = options_.drives[d].bytes_per_second});
  }
  const RouteShape shape = engine_->runner().route_shape();
  const ShareLayout layout(
      shards, surveyed,
      {.experts = static_cast<double>(shape.top_k) / static_cast<double>(shape.experts),
       .spine = engine_->store().spine().plan().streamed_part()});
  layout.Update(placement);
  advice_ = placement.advice;

  for (size_t d = 0; d < drives_.size(); ++d) {
    const auto share = std::make_shared<Share>(Share{placement.folders[d].path});
    share_bytes_ += layout.BytesOf(placement.folders[d]);
    for (const std::shared_ptr<Source>& shard : shards) {
      ShareMap map(shard->chunks, placement.folders[d].CutOf(*shard));
      if (map.cut().empty()) continue;
      auto file =
          std::make_shared<MappedShare>(shard->chunks, map, storage_.Unthrottled(*shard->file));
      shard->shares.push_back({share, OnDrive(std::move(file), drives_[d]), std::move(map)});
    }
  }
}

}  // namespace sluice

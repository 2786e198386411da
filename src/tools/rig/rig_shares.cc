#include "tools/rig/rig_shares.h"

#include <algorithm>
#include <map>

#include "os/forwarding.h"
#include "os/pages.h"

namespace sluice {
namespace {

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

}  // namespace

std::vector<uint64_t> RigSums(const Source& source, const File& bytes, ThreadPool& pool) {
  const std::span<const Stripe> stripes = source.chunks.stripes();
  const auto first_expert = std::ranges::find(stripes, Use::kExpert, &Stripe::use);
  const auto is_copy = [&](const Stripe& s) {
    return s.use == Use::kExpert && &s != &*first_expert;
  };
  std::vector<uint64_t> sums(source.chunks.chunk_count());
  std::vector<Pages> buffers(pool.size());
  for (Pages& buffer : buffers) buffer = Pages(ChunkMap::kLargestStripeBytes / kStripeChunks);
  pool.Run(stripes.size(), [&](size_t index, size_t worker) {
    const Stripe& stripe = stripes[index];
    for (size_t chunk = 0; chunk < stripe.chunks() && !is_copy(stripe); ++chunk) {
      const ByteRange pages = stripe.PagesOf(chunk, 1);
      bytes.ReadPages(pages.offset, {buffers[worker].data(), pages.bytes});
      sums[stripe.first_chunk + chunk] = source.SumOf(stripe, chunk, buffers[worker].data());
    }
  });
  for (const Stripe& stripe : stripes) {
    if (is_copy(stripe))
      std::copy_n(&sums[first_expert->first_chunk], stripe.chunks(), &sums[stripe.first_chunk]);
  }
  return sums;
}

std::shared_ptr<const File> RigShareFile(const ChunkMap& chunks, const ShareMap& map,
                                         std::shared_ptr<const File> bytes) {
  return std::make_shared<MappedShare>(chunks, map, std::move(bytes));
}

}  // namespace sluice

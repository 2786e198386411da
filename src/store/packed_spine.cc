#include "store/packed_spine.h"

#include <algorithm>

#include "base/hash.h"
#include "drives/record.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSpineTag = "SLspin01";
constexpr std::string_view kSpineIndexTag = "SLspix01";
constexpr std::string_view kSpineNames[] = {"spine.packed", "spine.int8"};  // By SpineForm.
// Holds the model's folder.
constexpr std::string_view kOwnerName = "model.txt";

uint64_t OriginOf(const Catalog& catalog) {
  auto hash = static_cast<uint64_t>(catalog.form);
  for (const Block& block : catalog.spine) {
    // Some archives give every file the same time, and a fine-tune has the same sizes.
    const TensorRef& first = block.tensors().front();
    std::vector<std::byte> sample(std::min<uint64_t>(first.bytes(), 512));
    catalog.shards[first.shard]->Read(first.offset, sample);
    hash = Scramble(hash ^ Checksum(sample));
    for (const TensorRef& tensor : block.tensors()) {
      for (const uint64_t value :
           {catalog.shards[tensor.shard]->stamp(), tensor.offset, tensor.elements()}) {
        hash = Scramble(hash ^ value);
      }
    }
  }
  return hash;
}

// Nobody else would ever free their room.
void RemoveOrphans(Storage& storage, const fs::path& state_dir) {
  std::error_code error;
  for (fs::directory_iterator at(state_dir, error); !error && at != fs::end(at);
       at.increment(error)) {
    try {
      const std::unique_ptr<File> owner = storage.Open(at->path() / kOwnerName);
      std::error_code unknown;
      if (owner == nullptr || fs::exists(ReadWholeFile(*owner, kPageBytes), unknown) || unknown) {
        continue;
      }
      for (const std::string_view name : kSpineNames) {
        storage.Remove(at->path() / name);
        storage.Remove((at->path() / name) += kStagedSuffix);
      }
    } catch (const Error&) {
      continue;  // Another user's, most likely.
    }
  }
}

}  // namespace

fs::path PackedSpinePath(const ModelState& state, SpineForm form) {
  return state.folder() / kSpineNames[static_cast<int>(form)];
}

std::optional<PackedSpine> PackedSpine::Open(Storage& storage, const ModelState& state,
                                             const Catalog& catalog, const Sources& shards) {
  std::shared_ptr<const File> file = storage.Open(PackedSpinePath(state, catalog.form));
  const auto header = file ? ReadRecord(*file, 0, kSpineTag) : std::nullopt;
  if (!header || header->size() != 2 || header->front() != OriginOf(catalog)) return std::nullopt;
  const auto index = ReadRecord(*file, header->back(), kSpineIndexTag);
  if (!index) return std::nullopt;

  PackedSpine spine;
  std::vector<Region> regions;
  std::span<const uint64_t> words = *index;
  uint64_t end = kPageBytes;
  for (const Block& block : catalog.spine) {
    const size_t count = 2 + block.tensors().size();
    if (words.size() < count || words[0] > BlockPacker::MostBytes(block)) return std::nullopt;
    if (RecordedHashOf(block, shards).value_or(words[1]) != words[1]) return std::nullopt;
    const auto offsets = words.subspan(2, count - 2);
    spine.layouts.push_back({words[0], {offsets.begin(), offsets.end()}});
    regions.push_back({spine.pages.emplace_back(ByteRange{end, words[0]}), Use::kSpine});
    end += words[0];
    words = words.subspan(count);
  }
  spine.source = std::make_shared<Source>(Source{std::string(kSourceName),
                                                 std::move(file),
                                                 ChunkMap(std::move(regions)),
                                                 {words.begin(), words.end()}});
  if (end != header->back() || words.size() != spine.source->chunks.chunk_count()) {
    return std::nullopt;
  }
  return spine;
}

std::unique_ptr<PackedSpineWriter> PackedSpineWriter::Begin(Storage& storage,
                                                            const ModelState& state,
                                                            const Catalog& catalog) {
  std::unique_ptr<FileLock> lock = FileLock::TryToTake(state.folder() / "spine.lock");
  if (lock == nullptr) return nullptr;
  const fs::path path = PackedSpinePath(state, catalog.form);
  storage.Remove(path);
  storage.Remove(fs::path(path) += kStagedSuffix);
  RemoveOrphans(storage, state.folder().parent_path());

  // A cache must not be what fills a drive.
  const Space space = storage.SpaceAt(path);
  uint64_t needed = std::min<uint64_t>(space.capacity_bytes / 10, 20'000'000'000);
  for (const Block& block : catalog.spine) needed += BlockPacker::UsualBytes(block);
  if (space.free_bytes < needed) return nullptr;
  WriteWholeFile(storage, state.folder() / kOwnerName, state.model_folder().native());
  return std::make_unique<PackedSpineWriter>(std::move(lock), storage.Stage(path),
                                             OriginOf(catalog));
}

bool PackedSpineWriter::WriteSome(const PackedBlock& block) {
  const ChunkMap chunks({{{0, block.layout.bytes}, Use::kSpine}});
  const auto bytes_of = [&](ByteRange pages) {
    return std::span<const std::byte>(block.memory.data() + pages.offset, pages.bytes);
  };
  const Stripe& stripe = chunks.stripes()[stripes_written_++];
  for (size_t chunk = 0; chunk < stripe.chunks(); ++chunk) {
    sums_.push_back(Checksum(bytes_of(stripe.PagesOf(chunk, 1))));
  }
  file_->Write(end_ + stripe.pages.offset, bytes_of(stripe.pages));
  if (stripes_written_ < chunks.stripes().size()) return false;

  layout_words_.insert(layout_words_.end(), {block.layout.bytes, block.source_hash});
  layout_words_.insert(layout_words_.end(), block.layout.offsets.begin(),
                       block.layout.offsets.end());
  end_ += block.layout.bytes;
  stripes_written_ = 0;
  ++blocks_written_;
  return true;
}

void PackedSpineWriter::Commit() {
  std::vector<uint64_t> index = layout_words_;
  index.insert(index.end(), sums_.begin(), sums_.end());
  const uint64_t header[] = {origin_, end_};
  for (const auto& [offset, record] : {std::pair(end_, EncodeRecord(kSpineIndexTag, index)),
                                       std::pair(uint64_t{0}, EncodeRecord(kSpineTag, header))}) {
    file_->Write(offset, std::as_bytes(std::span(record)));
  }
  file_->Commit();
}

}  // namespace sluice

#include "weights/store/spine_keeper.h"

#include <algorithm>

#include "weights/drives/speed.h"

namespace sluice {

// The state folder is on the system's drive by default, and the model often on a faster one.
bool SpineKeeper::SlowerThanShards(const PackedSpine& file) const {
  const std::shared_ptr<const File>& packed = file.source->file;
  constexpr uint64_t kMinMeasuredBytes = 20'000'000'000;
  const auto beside = [&](const auto& shard) { return shard->device() == packed->device(); };
  if (packed->size() < kMinMeasuredBytes || std::ranges::any_of(catalog_.shards, beside)) {
    return false;
  }
  double published_bytes = 0;
  for (const Block& block : catalog_.spine)
    published_bytes += static_cast<double>(block.tensor_bytes());
  const DriveSample samples[] = {{packed}, {catalog_.shards.front()}};
  const std::vector<double> rates = MeasureDrives(samples, 0.3, 2);
  return static_cast<double>(packed->size()) / rates[0] > published_bytes / rates[1];
}

void SpineKeeper::Open(bool shared) {
  std::optional<PackedSpine> file;
  try {
    file = PackedSpine::Open(storage_, state_, catalog_, shards_);
    if (!file) return;
    should_write_ = false;
    if (!shared && SlowerThanShards(*file)) {
      warn_(fmt::format("{} is not used: the model's own drive is faster. Put --state-dir on that.",
                        PackedSpinePath(state_, catalog_.form).string()));
      return;
    }
  } catch (const Error&) {
    return;  // Writing the file anew will mend it, or say why not.
  }
  spine_.UseFile(std::move(*file), [this] {
    std::error_code ignored;
    std::filesystem::remove(PackedSpinePath(state_, catalog_.form), ignored);
    warn_(
        fmt::format("{} is damaged or cannot be read. The model's own files are read instead, and "
                    "the next start writes it anew.",
                    PackedSpinePath(state_, catalog_.form).string()));
  });
}

void SpineKeeper::GiveUpWriting(const Error& error) {
  writer_.reset();
  warn_(fmt::format("the packed spine is not kept on disk: {} --state-dir names its folder.",
                    error.what()));
}

Spine::Progress SpineKeeper::Write() {
  try {
    if (std::exchange(should_write_, false)) {
      writer_ = PackedSpineWriter::Begin(storage_, state_, catalog_, shards_);
    }
  } catch (const Error& error) {
    GiveUpWriting(error);
  }
  if (!writer_) return {.done = true};

  const size_t block = writer_->blocks_written();
  // This is outside the `try`, since a shard that cannot be read is an error and not a warning.
  const PackedBlock* packed = spine_.Pack(block);
  try {
    if (packed != nullptr && writer_->WriteSome(*packed)) spine_.KeepPacked();
    if (writer_->blocks_written() == catalog_.spine.size()) {
      std::exchange(writer_, nullptr)->Commit();
      Open(/*shared=*/false);
    }
  } catch (const Error& error) {
    GiveUpWriting(error);
  }
  return {.fraction_done = static_cast<double>(block) / static_cast<double>(catalog_.spine.size()),
          .waiting = packed == nullptr};
}

}  // namespace sluice

#include "weights/store/spine.h"

#include <algorithm>

namespace sluice {

Spine::Spine(Reader& reader, const Sources& shards, std::span<const Block> blocks,
             const std::optional<CpuOptions>& packing, BackendMemory& memory)
    : reader_(reader),
      shards_(shards),
      blocks_(blocks),
      packing_(packing),
      memory_(memory),
      tiers_(blocks.size()),
      resident_(blocks.size()),
      stream_([this](size_t block, Pages pages) { return StartRead(block, std::move(pages)); },
              memory) {
  for (const Block& block : blocks_) {
    const size_t bytes = block.memory_bytes();
    rounded_ |= std::ranges::any_of(block.tensors(), &TensorRef::rounded);
    sizes_.push_back({bytes, packing ? BlockPacker::TypicalBytes(block) : bytes, bytes});
    largest_bytes_ = std::max({largest_bytes_, bytes, packing ? BlockPacker::MaxBytes(block) : 0});
    if (packing) packing_bytes_ = std::max(packing_bytes_, BlockPacker::BufferBytes(block));
  }
  if (packing && memory.kind() == MemoryKind::kUnified) packing_bytes_ += largest_bytes_;
}

void Spine::UseFile(PackedSpine file, std::function<void()> on_failure) {
  SLUICE_CHECK(packed());
  for (size_t block = 0; block < blocks_.size(); ++block) {
    sizes_[block].resident = file.layouts[block].bytes;
  }
  file_ = std::move(file);
  on_file_failure_ = std::move(on_failure);
  in_packing_.reset();
  SetStreamedSizes();
}

void Spine::SetStreamedSizes() {
  for (BlockSizes& size : sizes_) size.streamed = file_ ? size.resident : size.published;
  if (allowance_bytes_ == 0) return;
  Replan();
  stream_.Reset(plan_, sizes_);
}

uint64_t Spine::StoredBytes(size_t block) const {
  return file_ ? file_->layouts[block].bytes : blocks_[block].tensor_bytes();
}

uint64_t Spine::streamed_tensor_bytes() const {
  uint64_t bytes = 0;
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (plan_.streamed[block]) bytes += StoredBytes(block);
  }
  return bytes;
}

size_t Spine::BufferBytes() const {
  const bool uploading = std::ranges::find(tiers_, Tier::kAwaitingUpload) != tiers_.end();
  return (file_ ? 0 : packing_bytes_) + (uploading ? largest_bytes_ : 0);
}

// If the packed file fails, the larger published blocks must stream, so room for one is counted.
size_t Spine::memory_bytes() const {
  if (plan_.memory_bytes() == 0) return BufferBytes();
  return std::max(plan_.memory_bytes() + BufferBytes(), min_bytes());
}

void Spine::Fit(size_t allowance_bytes, size_t cap_bytes) {
  const bool stale = std::exchange(plan_is_stale_, false);
  if (!stale && allowance_bytes == allowance_bytes_ && cap_bytes == cap_bytes_) return;
  allowance_bytes_ = allowance_bytes;
  cap_bytes_ = cap_bytes;
  Replan();
  if (in_packing_ && plan_.streamed[in_packing_->block] &&
      sizes_[in_packing_->block].resident > plan_.buffer_bytes) {
    in_packing_.reset();
  }
}

void Spine::SetTiers(std::span<const Tier> tiers) {
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (std::exchange(tiers_[block], tiers[block]) == tiers[block]) continue;
    sizes_[block].elsewhere = tiers[block] != Tier::kHost;
    resident_[block].reset();
    if (in_packing_ && in_packing_->block == block) in_packing_.reset();
    plan_is_stale_ = true;
  }
}

void Spine::Replan() {
  if (sizes_.empty()) return;
  const size_t one_block = std::ranges::max(sizes_, {}, &BlockSizes::streamed).streamed;
  const size_t bytes = std::min(allowance_bytes_ - BufferBytes(), std::max(cap_bytes_, one_block));
  const SpinePlan before = std::exchange(plan_, PlanSpine(sizes_, bytes));
  if (plan_.streamed != before.streamed || plan_.buffer_bytes != before.buffer_bytes) {
    stream_.Reset(plan_, sizes_);
  }
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (plan_.streamed[block]) resident_[block].reset();
  }
}

// Runs `fn`. If the packed file fails, runs it again on the shards. Any other error is thrown, with
// the failed reads dropped so that the next call tries the drive again.
template <typename Fn>
auto Spine::WithRecovery(const Fn& fn) -> decltype(fn()) {
  try {
    return fn();
  } catch (const Error& error) {
    stream_.Reset(plan_, sizes_);
    in_packing_.reset();
    for (std::optional<Resident>& resident : resident_) {
      if (resident && resident->transfer && !resident->transfer->succeeded()) resident.reset();
    }
    if (!file_ || error.kind() != ErrorKind::kIo) throw;
    file_.reset();
    SetStreamedSizes();
    on_file_failure_();
  }
  return WithRecovery(fn);
}

std::unique_ptr<Transfer> Spine::StartRead(size_t block, Pages memory) {
  bytes_read_ += StoredBytes(block);
  if (!file_)
    return reader_.Start(blocks_[block].Reads(shards_), std::move(memory), Urgency::kAhead);
  const PageRead read = {file_->source, file_->pages[block]};
  return reader_.Start({&read, 1}, std::move(memory), Urgency::kAhead);
}

PackedBlock* Spine::StepPacking(size_t block) {
  if (!in_packing_ || in_packing_->block != block) {
    in_packing_.reset();
    in_packing_ = {block, std::make_unique<BlockPacker>(reader_, shards_, blocks_[block],
                                                        packing_.value_or(CpuOptions()))};
    bytes_read_ += blocks_[block].tensor_bytes();
  }
  Packing& packing = *in_packing_;
  if (packing.result) return &*packing.result;
  const bool done = packing.packer->Step();
  // A block that packs worse than planned needs its room before it takes it. What a block saves by
  // packing well waits for the next plan, which avoids reading other blocks twice.
  const size_t bytes = packing.packer->bytes();
  const bool grown = bytes > sizes_[block].resident;
  if (grown || done) sizes_[block].resident = bytes;
  if (grown) Replan();
  return done ? &packing.result.emplace(std::move(*packing.packer).Take()) : nullptr;
}

void Spine::MoveToBackend(PackedBlock& block) {
  if (memory_.kind() != MemoryKind::kUnified || block.memory.source() != PageSource::System())
    return;
  Pages memory = memory_.AllocatePages(block.memory.size());
  std::copy_n(block.memory.data(), memory.size(), memory.data());
  block.memory = std::move(memory);
}

void Spine::KeepPacked() {
  std::optional<Packing> packing = std::exchange(in_packing_, std::nullopt);
  if (packing && packing->result && plan_.resident[packing->block]) {
    MoveToBackend(*packing->result);
    resident_[packing->block].emplace(Resident{.packed = std::move(*packing->result)});
  }
}

bool Spine::Fetch(size_t block) {
  std::optional<Resident>& resident = resident_[block];
  if (!resident && packed() && !file_) {
    if (StepPacking(block) != nullptr || !plan_.resident[block]) KeepPacked();
  } else if (!resident) {
    resident = {StartRead(block, memory_.AllocatePages(sizes_[block].resident))};
    if (file_) resident->packed.layout = file_->layouts[block];
  }
  if (!resident || (resident->transfer && !resident->transfer->Done())) return false;
  memory_.Pin(resident->transfer ? resident->transfer->memory() : resident->packed.memory);
  return true;
}

std::optional<Weights> Spine::GetForUpload(size_t block) {
  SLUICE_CHECK(tiers_[block] == Tier::kAwaitingUpload);
  return WithRecovery([&]() -> std::optional<Weights> {
    // The following blocks are read meanwhile, as far as they fit in the room of the largest block.
    const bool must_pack = packed() && !file_;
    std::vector<size_t> wanted;
    size_t bytes = 0;
    for (size_t each = 0; each < blocks_.size(); ++each) {
      if (tiers_[each] != Tier::kAwaitingUpload) continue;
      bytes += each >= block ? sizes_[each].resident : 0;
      if (each == block || (each > block && !must_pack && bytes <= largest_bytes_)) {
        wanted.push_back(each);
      } else {
        resident_[each].reset();
      }
    }
    if (must_pack && !resident_[block]) {
      PackedBlock* result = StepPacking(block);
      if (result == nullptr) return std::nullopt;
      resident_[block].emplace(Resident{.packed = std::move(*result)});
      in_packing_.reset();
    }
    for (const size_t each : wanted) {
      if (!resident_[each]) Fetch(each);
    }
    return Fetch(block) ? Peek(block) : std::nullopt;
  });
}

const PackedBlock* Spine::Pack(size_t block) {
  SLUICE_CHECK(packed() && !file_);
  if (const std::optional<Resident>& resident = resident_[block]) return &resident->packed;
  // A block that is not resident is packed in the memory that the stream's buffers otherwise take.
  stream_.Reset(plan_, sizes_);
  return WithRecovery([&] { return StepPacking(block); });
}

Spine::Progress Spine::Load() {
  if (in_packing_ && !plan_.resident[in_packing_->block]) in_packing_.reset();
  return WithRecovery([&] {
    Progress progress = {.done = true};
    double arrived = 0;
    for (size_t block = 0; block < blocks_.size(); ++block) {
      // Reads all start at once, but blocks are packed one after another.
      if (!plan_.resident[block] || (in_packing_ && !progress.done)) continue;
      if (Fetch(block)) {
        arrived += static_cast<double>(sizes_[block].resident);
      } else {
        progress = {.waiting = true};
      }
    }
    // Nothing can be displaced now, so the plan may take the sizes that packing has found.
    if (progress.done && plan_.streamed_bytes == 0) Replan();
    progress.fraction_done =
        arrived / static_cast<double>(std::max<size_t>(plan_.resident_bytes, 1));
    return progress;
  });
}

std::optional<Weights> Spine::RoundForOnePass(size_t block) {
  PackedBlock* result = StepPacking(block);
  if (result == nullptr) return std::nullopt;
  MoveToBackend(*result);
  memory_.Pin(result->memory);
  return Weights(blocks_[block], result->memory.data(), &result->layout);
}

std::optional<Weights> Spine::Get(size_t block) {
  return WithRecovery([&]() -> std::optional<Weights> {
    const bool cannot_stream = rounded_ && !file_;
    if (cannot_stream && plan_.streamed[block]) return RoundForOnePass(block);
    if (in_packing_ && (in_packing_->block != block || !plan_.resident[block])) in_packing_.reset();
    if (plan_.resident[block]) Fetch(block);
    if (cannot_stream) return Peek(block);
    Transfer* streamed = stream_.Advance(block);
    if (!plan_.streamed[block]) return Peek(block);
    return streamed->Done() ? PeekStreamed(block) : std::nullopt;
  });
}

std::optional<Weights> Spine::PeekStreamed(size_t block) {
  const Transfer* streamed = stream_.Find(block);
  if (streamed == nullptr || !streamed->succeeded()) return std::nullopt;
  memory_.Pin(streamed->memory());
  return Weights(blocks_[block], streamed->data(), file_ ? &file_->layouts[block] : nullptr);
}

std::optional<Weights> Spine::Peek(size_t block) const {
  const std::optional<Resident>& resident = resident_[block];
  if (!resident || (resident->transfer && !resident->transfer->succeeded())) return std::nullopt;
  return Weights(blocks_[block],
                 resident->transfer ? resident->transfer->data() : resident->packed.memory.data(),
                 packed() ? &resident->packed.layout : nullptr);
}

}  // namespace sluice

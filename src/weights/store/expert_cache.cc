#include "weights/store/expert_cache.h"

#include <algorithm>
#include <array>

namespace sluice {

ExpertTraffic ExpertTraffic::operator+(const ExpertTraffic& more) const {
  return {hits + more.hits, misses + more.misses, bytes_read + more.bytes_read,
          prefetch_hits + more.prefetch_hits, wasted_bytes + more.wasted_bytes};
}

ExpertTraffic ExpertTraffic::operator-(const ExpertTraffic& before) const {
  return {hits - before.hits, misses - before.misses, bytes_read - before.bytes_read,
          prefetch_hits - before.prefetch_hits, wasted_bytes - before.wasted_bytes};
}

ExpertCache::ExpertCache(Reader& reader, const Sources& shards, ExpertTable table,
                         BackendMemory& memory)
    : reader_(reader),
      shards_(shards),
      table_(std::move(table)),
      memory_(memory),
      experts_per_layer_(table_.empty() ? 0
                                        : std::ranges::max(table_, {}, std::ranges::size).size()),
      policy_(table_.size(), experts_per_layer_),
      kept_(table_.size() * experts_per_layer_),
      activity_(kept_.size()) {
  for (const auto& layer : table_) {
    for (const MlpWeights& expert : layer) {
      buffer_bytes_ = std::max(buffer_bytes_, BlockOf(expert).memory_bytes());
      ++expert_count_;
    }
  }
  if (ExpertSlabs::SlabBytes(memory, buffer_bytes_) != 0) slabs_.emplace(memory);
}

void ExpertCache::Fit(size_t capacity, size_t read_buffers) {
  if (read_buffers < read_buffers_) DropPrefetch();
  capacity_ = capacity;
  read_buffers_ = read_buffers;
  if (slabs_ && slabs_->ShrinkTo(capacity + read_buffers)) DropPrefetch();
  FreeGivenUpBuffers();
  while (size() - device_size() > capacity_) {
    const auto key = policy_.EvictWorst([&](size_t each) { return !on_device_.contains(each); });
    if (!key) break;
    FreeEvicted(*key);
  }
  if (slabs_) return;
  for (; buffers_ > capacity_ + read_buffers_ && !spare_.empty(); --buffers_) spare_.pop_back();
}

void ExpertCache::FreeGivenUpBuffers() {
  if (!slabs_ || buffers_ == slabs_->buffer_count()) return;
  for (std::unique_ptr<Transfer>& transfer : std::exchange(retired_, {}))
    Retire(std::move(transfer));
  buffers_ -= std::erase_if(
      spare_, [](const FencedPages& each) { return ExpertSlabs::IsGivenUp(each.pages); });
  for (const size_t key :
       policy_.EvictAll([&](size_t each) { return ExpertSlabs::IsGivenUp(kept_[each]); }))
    FreeEvicted(key);
}

void ExpertCache::ReclaimHungBuffers() {
  if (!slabs_ || !slabs_->HasFreeBuffer()) return;
  for (const size_t key : policy_.EvictAll(
           [&](size_t each) { return ExpertSlabs::IsNeedlessReplacement(kept_[each]); }))
    FreeEvicted(key);
  for (FencedPages& spare : spare_) {
    if (ExpertSlabs::IsNeedlessReplacement(spare.pages))
      spare.pages = Pages(buffer_bytes_, spare.pages.source());
  }
}

void ExpertCache::FitDevice(size_t capacity) {
  device_capacity_ = capacity;
  while (device_size() > capacity) {
    const auto key = policy_.EvictWorst([&](size_t each) { return on_device_.contains(each); });
    if (!key) break;
    FreeEvicted(*key);
  }
}

void ExpertCache::Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k,
                          std::span<const size_t> sequences) {
  if (std::exchange(last_layer_, layer) >= layer) {
    pass_watch_ = Stopwatch();
    waited_before_pass_ = reader_.waited_seconds();
  }
  policy_.Observe(layer, chosen, top_k, sequences);
  std::fill_n(&activity_[policy_.Key(layer, 0)], experts_per_layer_, ExpertActivity::kIdle);
  for (const uint32_t expert : chosen) {
    const size_t key = policy_.Key(layer, expert);
    activity_[key] = policy_.kept(key) ? ExpertActivity::kHit : ExpertActivity::kMiss;
  }
}

std::vector<ExpertActivity> ExpertCache::LayerActivity(size_t layer) const {
  std::vector<ExpertActivity> activity(table_[layer].size());
  for (size_t expert = 0; expert < activity.size(); ++expert) {
    const size_t key = policy_.Key(layer, expert);
    const bool idle_and_kept = activity_[key] == ExpertActivity::kIdle && policy_.kept(key);
    activity[expert] = idle_and_kept ? ExpertActivity::kIdleAndKept : activity_[key];
  }
  return activity;
}

bool ExpertCache::Starved() const {
  return reader_.waited_seconds() - waited_before_pass_ > 0.03 * pass_watch_.seconds();
}

// Reading further ahead touches fresh pages, which costs CPU time. That pays only if the pass has
// been waiting for the drives.
size_t ExpertCache::MaxReadAhead() const {
  constexpr size_t kDefaultDepth = 24;
  return Starved() ? std::max(kDefaultDepth, read_buffers_) : kDefaultDepth;
}

bool ExpertCache::WantsPrefetch(size_t layer, size_t rows) {
  for (size_t expert = 0; expert < table_[layer].size(); ++expert) {
    if (!policy_.kept(policy_.Key(layer, expert)))
      return accuracy_.WorthPredicting(rows, Starved());
  }
  return false;
}

void ExpertCache::Prefetch(size_t layer, size_t rows, std::span<const uint32_t> experts) {
  DropPrefetch();
  prefetch_ = {layer, rows, {experts.begin(), experts.end()}};
  StartPrefetches();
}

void ExpertCache::StartPrefetches() {
  if (unstarted_reads_ > 0) return;
  auto& [layer, rows, experts, rank, transfers] = prefetch_;
  const bool most_needed = 4 * experts.size() > 3 * experts_per_layer_, starved = Starved();
  // The other buffers stay free for the experts that the prediction has missed.
  const size_t max_reads = std::min(MaxReadAhead(), read_buffers_) * 2 / 3;
  for (; rank < experts.size() && transfers.size() < max_reads; ++rank) {
    const uint32_t expert = experts[rank];
    if (!owns(expert) || policy_.kept(policy_.Key(layer, expert))) continue;
    if (!accuracy_.WorthReading(rows, rank, experts.size(), most_needed, starved)) continue;
    std::optional<Pages> memory;
    try {
      memory = TakeBuffer(/*even_if_full=*/false);
    } catch (const Error& error) {
      // A guess is not worth failing the pass for.
      if (error.kind() != ErrorKind::kMemory) throw;
    }
    if (!memory) return;
    transfers[expert] =
        StartRead(BlockOf(table_[layer][expert]), std::move(*memory), Urgency::kPrefetch, rows);
  }
}

ExpertCache::Transfers ExpertCache::ResolvePrefetch(size_t layer,
                                                    std::span<const uint32_t> needed) {
  PendingPrefetch prefetch = std::exchange(prefetch_, {});
  const bool decided = prefetch.layer == layer;
  std::vector<bool> is_needed(experts_per_layer_);
  for (const uint32_t expert : needed) is_needed[expert] = decided;
  Transfers correct;
  // Cancel from the last, so that no drive begins a read that is about to be cancelled.
  for (size_t rank = prefetch.experts.size(); rank-- > 0;) {
    const uint32_t expert = prefetch.experts[rank];
    // Cached experts are the easy ones to predict, and would inflate the accuracy.
    if (decided && owns(expert) && !policy_.kept(policy_.Key(layer, expert))) {
      accuracy_.Note(prefetch.rows, rank, prefetch.experts.size(), is_needed[expert]);
    }
    auto read = prefetch.transfers.extract(expert);
    if (read.empty()) continue;
    if (is_needed[expert] && !policy_.kept(policy_.Key(layer, expert))) {
      correct.insert(std::move(read));
      continue;
    }
    const uint64_t wasted = read.mapped()->Cancel();
    traffic_.wasted_bytes += wasted;
    traffic_.bytes_read += wasted;
    Retire(std::move(read.mapped()));
  }
  return correct;
}

std::unique_ptr<Transfer> ExpertCache::StartRead(const Block& block, Pages memory, Urgency urgency,
                                                 size_t rows) {
  // Where a GPU does the matmuls, checks on use would hold up the thread that feeds it.
  const bool on_cpu = memory_.kind() == MemoryKind::kHost ||
                      (memory_.kind() == MemoryKind::kDiscrete && rows <= kFewRows);
  return reader_.Start(block.Reads(shards_), std::move(memory), urgency,
                       on_cpu ? CheckTime::kOnUse : CheckTime::kOnArrival);
}

std::optional<Pages> ExpertCache::TakeBuffer(bool even_if_full) {
  for (std::unique_ptr<Transfer>& transfer : std::exchange(retired_, {})) {
    Retire(std::move(transfer));
  }
  const auto take = [&](auto spare) {
    Pages memory = spare->Reclaim();
    spare_.erase(spare);
    return memory;
  };
  const auto first_busy = std::ranges::partition_point(spare_, &FencedPages::ready);
  if (first_busy != spare_.begin()) return take(first_busy - 1);
  if (buffers_ >= capacity_ + read_buffers_) {
    if (!even_if_full) return std::nullopt;
    // This waits for the oldest fence, which passes first.
    if (!spare_.empty()) return take(first_busy);
  }
  return AllocateBuffer();
}

Pages ExpertCache::AllocateBuffer() {
  if (!slabs_) {
    Pages memory = memory_.AllocatePages(buffer_bytes_);
    ++buffers_;
    return memory;
  }
  const size_t limit = capacity_ + read_buffers_;
  std::vector<Pages> fresh = slabs_->Add(buffer_bytes_, limit - std::min(buffers_, limit));
  buffers_ += fresh.size();
  for (size_t i = 1; i < fresh.size(); ++i) spare_.insert(spare_.begin(), {std::move(fresh[i])});
  return std::move(fresh.front());
}

void ExpertCache::ReturnBuffer(Pages memory) {
  if (slabs_ ? ExpertSlabs::IsGivenUp(memory) : buffers_ > capacity_ + read_buffers_) {
    --buffers_;
  } else {
    spare_.push_back({std::move(memory), memory_.FenceWeights()});
  }
}

void ExpertCache::Retire(std::unique_ptr<Transfer> transfer) {
  transfer->Cancel();
  if (transfer->idle()) {
    ReturnBuffer(transfer->TakeMemory());
  } else {
    retired_.push_back(std::move(transfer));
  }
}

ExpertMatrices ExpertCache::MatricesOf(size_t key, const Block& block, Pages* memory) {
  if (const auto held = on_device_.find(key); memory == nullptr && held != on_device_.end()) {
    const std::span<const Matrix> matrices = held->second.matrices();
    return {matrices[0], matrices[1], matrices[2]};
  }
  if (memory == nullptr) memory = &kept_[key];
  // Pinning comes after the read, or this thread would be the one to fault the pages in.
  memory_.Pin(*memory);
  const Weights matrix(block, memory->data());
  const auto& [gate, up, down] = WeightsOf(key);
  return {matrix(gate), matrix(up), matrix(down)};
}

void ExpertCache::Offer(size_t key, Pages memory) {
  if (ExpertSlabs::IsGivenUp(memory)) return ReturnBuffer(std::move(memory));
  const auto [kept, evicted] = policy_.Offer(key, capacity());
  std::optional<DeviceBlock> replaced = evicted ? FreeEvicted(*evicted) : std::nullopt;
  if (!kept) return ReturnBuffer(std::move(memory));
  kept_[key] = std::move(memory);
  // A free place on the GPU goes to the host's best expert and not to the new one, since most new
  // ones are soon evicted and each upload holds up the pass.
  if (device_size() < device_capacity_) {
    MoveToDevice(policy_.Best([&](size_t each) { return !on_device_.contains(each); }),
                 std::move(replaced));
  }
}

void ExpertCache::MoveToDevice(size_t key, std::optional<DeviceBlock> replaced) {
  const auto [gate, up, down] = MatricesOf(key, BlockOf(WeightsOf(key)), nullptr);
  DeviceBlock copy(Device::Of(memory_), std::array{gate, up, down}, std::move(replaced));
  copy.AwaitArrival();
  on_device_.emplace(key, std::move(copy));
  ReturnBuffer(std::move(kept_[key]));
}

std::optional<DeviceBlock> ExpertCache::FreeEvicted(size_t key) {
  if (auto held = on_device_.extract(key)) return std::move(held.mapped());
  ReturnBuffer(std::move(kept_[key]));
  return std::nullopt;
}

}  // namespace sluice

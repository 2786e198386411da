#include "weights/store/expert_slabs.h"

#include <algorithm>
#include <set>

#include "base/mutex.h"

namespace sluice {

// A slab is kept alive by its buffers. A read that hangs keeps its buffer, and starts again in a
// replacement that comes from the back end.
class ExpertSlabs::Slab final : public PageSource {
 public:
  Slab(Pages pages, size_t count) : buffer_count(count), pages_(std::move(pages)) {
    for (size_t i = count; i-- > 0;) free_.push_back(pages_.data() + i * (pages_.size() / count));
  }

  std::byte* Map(size_t bytes) override {
    std::byte* const buffer = TakeFree();
    return buffer != nullptr ? buffer : pages_.source()->Map(bytes);
  }
  // Only a hung read's buffer is used again, since the GPU may still be reading any other.
  void Unmap(std::byte* data, size_t bytes) override {
    if (!Contains(data)) return pages_.source()->Unmap(data, bytes);
    const MutexLock lock(mutex_);
    if (hung_.erase(data) != 0) free_.push_back(data);
  }
  void Discard(std::byte* data, size_t bytes) override {
    pages_.source()->Discard(data, bytes);
    const MutexLock lock(mutex_);
    if (Contains(data)) hung_.insert(data);
  }

  bool Contains(const std::byte* data) const {
    return std::less_equal()(pages_.data(), data) &&
           std::less()(data, pages_.data() + pages_.size());
  }
  bool HasFreeBuffer() const {
    const MutexLock lock(mutex_);
    return !free_.empty();
  }

  const size_t buffer_count;
  bool given_up = false;

 private:
  std::byte* TakeFree() {
    const MutexLock lock(mutex_);
    if (free_.empty()) return nullptr;
    std::byte* const buffer = free_.back();
    free_.pop_back();
    return buffer;
  }

  Pages pages_;
  mutable Mutex mutex_;
  std::vector<std::byte*> free_ SLUICE_GUARDED_BY(mutex_);
  std::set<std::byte*> hung_ SLUICE_GUARDED_BY(mutex_);
};

// A buffer of a few megabytes by itself lies largely outside whole huge pages. A direct read into
// small pages has an entry for each, which can halve a drive's speed.
size_t ExpertSlabs::SlabBytes(const BackendMemory& memory, size_t buffer_bytes) {
  constexpr size_t kSmallest = 1 << 20, kLargest = 16 << 20, kSlabBytes = 128 << 20;
  if (memory.slab_bytes() != 0) return memory.slab_bytes();
  return buffer_bytes >= kSmallest && buffer_bytes <= kLargest ? kSlabBytes : 0;
}

std::vector<Pages> ExpertSlabs::Add(size_t buffer_bytes, size_t room) {
  const size_t count =
      std::max<size_t>(std::min(room / 2, SlabBytes(memory_, buffer_bytes) / buffer_bytes), 1);
  const auto slab = std::make_shared<Slab>(memory_.AllocatePages(count * buffer_bytes), count);
  slabs_.push_back(slab);
  buffer_count_ += count;
  std::vector<Pages> buffers;
  while (buffers.size() < count) buffers.emplace_back(buffer_bytes, slab);
  return buffers;
}

bool ExpertSlabs::ShrinkTo(size_t count) {
  const bool shrinks = buffer_count_ > count;
  for (; buffer_count_ > count; slabs_.pop_back()) {
    slabs_.back()->given_up = true;
    buffer_count_ -= slabs_.back()->buffer_count;
  }
  return shrinks;
}

bool ExpertSlabs::IsGivenUp(const Pages& buffer) {
  const auto* slab = dynamic_cast<const Slab*>(buffer.source().get());
  return slab != nullptr && slab->given_up;
}

bool ExpertSlabs::HasFreeBuffer() const {
  return std::ranges::any_of(slabs_, &Slab::HasFreeBuffer);
}

bool ExpertSlabs::IsNeedlessReplacement(const Pages& buffer) {
  const auto* slab = dynamic_cast<const Slab*>(buffer.source().get());
  return slab != nullptr && !slab->Contains(buffer.data()) && slab->HasFreeBuffer();
}

}  // namespace sluice

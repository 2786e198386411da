#include "os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/rounding.h"
#include "base/units.h"

namespace sluice {

std::byte* PageSource::Map(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    Fail(ErrorKind::kMemory, "the system refused {} of memory: {}. Lower --memory.",
         FormatSize(bytes), ErrnoText(errno));
  }
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  if (bytes >= kHugePageBytes) madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(start);
}

void PageSource::Unmap(std::byte* data, size_t bytes) { munmap(data, bytes); }

void PageSource::Discard(std::byte* data, size_t bytes) {
#ifdef MADV_FREE_REUSABLE
  // On macOS, MADV_DONTNEED is only a hint.
  madvise(data, bytes, MADV_FREE_REUSABLE);
#else
  madvise(data, bytes, MADV_DONTNEED);
#endif
}

// It is never destroyed, because the thread of a read that hangs may outlive main.
const std::shared_ptr<PageSource>& PageSource::System() {
  static const auto* const kSystem = new std::shared_ptr(std::make_shared<PageSource>());
  return *kSystem;
}

Pages::Pages(size_t bytes, std::shared_ptr<PageSource> source)
    : data_(bytes == 0 ? nullptr : source->Map(bytes)), size_(bytes), source_(std::move(source)) {}

Pages::~Pages() {
  pin_.reset();
  if (data_ != nullptr) source_->Unmap(data_, size_);
}

void Pages::Shrink(size_t bytes) {
  SLUICE_CHECK(bytes > 0 && bytes <= size_);
  pin_.reset();
  const size_t kept = RoundUp(bytes, static_cast<size_t>(sysconf(_SC_PAGESIZE)));
  if (kept < size_) source_->Unmap(data_ + kept, size_ - kept);
  size_ = bytes;
}

void Pages::Discard() {
  pin_.reset();
  if (data_ != nullptr) source_->Discard(data_, size_);
}

}  // namespace sluice

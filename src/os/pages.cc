#include "os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/rounding.h"
#include "base/units.h"

namespace sluice {

Pages::Pages(size_t bytes) : size_(bytes) {
  if (bytes == 0) return;
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    Fail(ErrorKind::kMemory, "the system refused {} of memory: {}. Lower --memory.",
         FormatSize(bytes), ErrnoText(errno));
  }
  data_ = static_cast<std::byte*>(start);
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  if (bytes >= kHugePageBytes) madvise(start, bytes, MADV_HUGEPAGE);
#endif
}

Pages::~Pages() {
  pin_.reset();
  if (data_ != nullptr) munmap(data_, size_);
}

void Pages::Shrink(size_t bytes) {
  SLUICE_CHECK(bytes > 0 && bytes <= size_);
  pin_.reset();
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t kept = RoundUp(bytes, page);
  if (kept < size_) munmap(data_ + kept, size_ - kept);
  size_ = bytes;
}

void Pages::Discard() {
  pin_.reset();
#ifdef MADV_FREE_REUSABLE
  // On macOS the other is only a hint.
  if (data_ != nullptr) madvise(data_, size_, MADV_FREE_REUSABLE);
#else
  if (data_ != nullptr) madvise(data_, size_, MADV_DONTNEED);
#endif
}

}  // namespace sluice

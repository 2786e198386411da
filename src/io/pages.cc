#include "io/pages.h"

#include <sys/mman.h>

#include <cerrno>

#include "base/error.h"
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
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace sluice

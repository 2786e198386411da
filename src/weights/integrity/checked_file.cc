#include "weights/integrity/checked_file.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "os/forwarding.h"
#include "os/pages.h"
#include "weights/drives/read_job.h"

namespace sluice {
namespace {

class FileWithChecks final : public ForwardingFile {
 public:
  explicit FileWithChecks(std::shared_ptr<const Source> source)
      : ForwardingFile(source->file), source_(std::move(source)) {}

  void ReadPages(uint64_t offset, std::span<std::byte> out) const override {
    ForwardingFile::ReadPages(offset, out);
    for (const StripePart& part : source_->chunks.Cover({offset, out.size()})) {
      for (ChunkSet rest = part.chunks; rest != 0; rest &= rest - 1)
        Check(source_->chunks.stripes()[part.stripe], std::countr_zero(rest), offset, out);
    }
  }

 private:
  void Check(const Stripe& stripe, size_t chunk, uint64_t offset, std::span<std::byte> out) const {
    const ByteRange pages = stripe.PagesOf(chunk, 1);
    const auto is_good = [&](const std::byte* bytes) {
      return source_->SumOf(stripe, chunk, bytes) == source_->sums[stripe.first_chunk + chunk];
    };
    const uint64_t begin = std::max(pages.offset, offset);
    const uint64_t end = std::min(pages.end(), offset + out.size());
    if (end - begin == pages.bytes && is_good(&out[begin - offset])) return;
    // A chunk that reaches past `out`, or that came wrong the first time, is read by itself.
    const Pages whole(pages.bytes);
    ForwardingFile::ReadPages(pages.offset, {whole.data(), pages.bytes});
    if (!is_good(whole.data()))
      Fail(ErrorKind::kIo, "{} {}", ChecksumFault(*this, pages), kNoGoodCopy);
    std::memcpy(&out[begin - offset], whole.data() + (begin - pages.offset), end - begin);
  }

  std::shared_ptr<const Source> source_;
};

}  // namespace

std::shared_ptr<const File> CheckedFile(std::shared_ptr<const Source> source) {
  if (source->file->remote()) return source->file;
  return std::make_shared<FileWithChecks>(std::move(source));
}

}  // namespace sluice

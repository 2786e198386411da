#include <png.h>

#include <cstdio>
#include <cstring>

#include "image/codec.h"

namespace sluice::image {
namespace {

// Returns the eXIf chunk's data, or nothing. The chunk may follow the pixels, where libpng would
// reach it only by decoding them.
std::string_view FindPngExif(std::string_view file) {
  constexpr size_t kSignatureBytes = 8, kHeadBytes = 8, kChecksumBytes = 4;
  for (size_t at = kSignatureBytes; at + kHeadBytes <= file.size();) {
    const size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(&file[at]));
    const std::string_view type = file.substr(at + 4, 4);
    if (type == "eXIf") return file.substr(at + kHeadBytes, length);
    if (type == "IEND") break;
    at += kHeadBytes + length + kChecksumBytes;
  }
  return {};
}

class PngReader {
 public:
  explicit PngReader(std::string_view file)
      : rest_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  Header ReadHeader() {
    if (info_ == nullptr) throw std::bad_alloc();
    Run([&] {
      png_set_read_fn(png_, this, OnRead);
      // This lifts libpng's limit on the size. ImageFile has its own, with a better message.
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // This skips all chunks that the pixels do not need, some of which libpng would decompress.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
    return {.size = {png_get_image_width(png_, info_), png_get_image_height(png_, info_)},
            .has_end = rest_.rfind("IEND") != rest_.npos};
  }

  void ReadPixels(const Pixels& out) {
    Run([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      png_set_add_alpha(png_, 255, PNG_FILLER_AFTER);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      SLUICE_CHECK(png_get_rowbytes(png_, info_) == out.row_bytes());
      for (int pass = 0; pass < passes; ++pass) {
        for (size_t y = 0; y < out.size().height; ++y) png_read_row(png_, out.row(y), nullptr);
      }
    });
  }

 private:
  template <typename Work>
  void Run(const Work& work) {
    if (RunCatchingLongjmp(png_jmpbuf(png_), work)) return;
    truncated_ ? FailTruncated() : FailDamaged(cause_);
  }

  static void OnRead(png_structp png, png_bytep out, size_t count) {
    auto& self = *static_cast<PngReader*>(png_get_io_ptr(png));
    self.truncated_ = count > self.rest_.size();
    if (self.truncated_) png_error(png, "");
    std::memcpy(out, self.rest_.data(), count);
    self.rest_.remove_prefix(count);
  }

  static void OnError(png_structp png, png_const_charp cause) {
    auto& self = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(self.cause_, sizeof self.cause_, "%s", cause);
    png_longjmp(png, 1);
  }

  std::string_view rest_;
  bool truncated_ = false;
  char cause_[200] = {};
  png_structp png_;
  png_infop info_;
};

}  // namespace

const Codec kPng = {[](std::string_view file) {
                      Header header = PngReader(file).ReadHeader();
                      header.orientation = ReadOrientation(FindPngExif(file));
                      return header;
                    },
                    [](std::string_view file, const Pixels& out) {
                      PngReader reader(file);
                      reader.ReadHeader();
                      reader.ReadPixels(out);
                    }};

}  // namespace sluice::image

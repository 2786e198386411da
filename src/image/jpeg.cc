#include <algorithm>
#include <cstdio>  // jpeglib.h needs it first.

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "image/codec.h"

namespace sluice::image {
namespace {

// Encoders write about ten scans. Each costs a pass over the whole image, however few bytes it has,
// so without a limit a small file could take very long.
constexpr int kMaxScans = 100;

// Converts a row from CMYK to RGBA in place. JPEG files follow Adobe, where 255 means no ink.
void CmykToRgba(uint8_t* row, size_t width) {
  for (uint8_t* pixel = row; pixel < row + width * Pixels::kChannels; pixel += Pixels::kChannels) {
    for (size_t i = 0; i < 3; ++i)
      pixel[i] = static_cast<uint8_t>((pixel[i] * pixel[3] + 127) / 255);
    pixel[3] = 255;
  }
}

class JpegReader {
 public:
  explicit JpegReader(std::string_view file) : file_(file) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = JumpOut;
    errors_.emit_message = OnMessage;
    progress_.progress_monitor = OnProgress;
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  Header ReadHeader() {
    bool keeps_coefficients = false;
    Run([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file_.data()), file_.size());
      jpeg_set_marker_processor(&jpeg_, JPEG_APP0 + 1, OnMetadata);
      jpeg_read_header(&jpeg_, TRUE);
      keeps_coefficients = jpeg_has_multiple_scans(&jpeg_) != 0;
    });
    // Within a scan, these two bytes can only be the end marker. The search starts at the first
    // scan, since a thumbnail's end marker lies before it.
    const size_t end = file_.find("\xff\xd9", file_.size() - jpeg_.src->bytes_in_buffer);
    return {{jpeg_.image_width, jpeg_.image_height},
            keeps_coefficients ? jpeg_.num_components * sizeof(JCOEF) : 0,
            end != file_.npos,
            ReadOrientation(exif_)};
  }

  void ReadPixels(const Pixels& out) {
    const bool cmyk = jpeg_.out_color_space == JCS_CMYK;
    if (!cmyk) jpeg_.out_color_space = JCS_EXT_RGBA;
    Run([&] {
      jpeg_start_decompress(&jpeg_);
      for (size_t y = 0; y < out.size().height; ++y) {
        uint8_t* row = out.row(y);
        jpeg_read_scanlines(&jpeg_, &row, 1);
        if (cmyk) CmykToRgba(row, out.size().width);
      }
    });
  }

 private:
  template <typename Work>
  void Run(const Work& work) {
    if (RunCatchingLongjmp(exit_, work)) return;
    if (jpeg_.input_scan_number > kMaxScans)
      FailDamaged(fmt::format("it has more than {} scans", kMaxScans));
    if (errors_.msg_code == JWRN_JPEG_EOF) FailTruncated();
    char cause[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), cause);
    FailDamaged(cause);
  }

  static JpegReader& Of(j_common_ptr jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }

  static void JumpOut(j_common_ptr jpeg) {
    std::longjmp(Of(jpeg).exit_, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
  }

  // After these warnings libjpeg would make up pixels, so they count as errors. Valid files from
  // cameras raise other warnings.
  static void OnMessage(j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC)
      JumpOut(jpeg);
  }

  // Notes the first APP1 segment that holds EXIF data; XMP data comes in such segments too. Unlike
  // jpeg_save_markers, this takes no memory, however many segments a file has.
  static boolean OnMetadata(j_decompress_ptr jpeg) {
    JpegReader& self = Of(reinterpret_cast<j_common_ptr>(jpeg));
    jpeg_source_mgr& source = *jpeg->src;
    const JOCTET* bytes = source.next_input_byte;
    // A segment begins with its length, which counts those two bytes.
    const size_t length = source.bytes_in_buffer < 2 ? 2 : std::max(bytes[0] << 8 | bytes[1], 2);
    if (length <= source.bytes_in_buffer && self.exif_.empty()) {
      const std::string_view segment(reinterpret_cast<const char*>(bytes) + 2, length - 2);
      if (segment.starts_with(kExifMark)) self.exif_ = segment;
    }
    source.skip_input_data(jpeg, static_cast<long>(length));
    return TRUE;
  }

  static void OnProgress(j_common_ptr jpeg) {
    if (Of(jpeg).jpeg_.input_scan_number > kMaxScans) JumpOut(jpeg);
  }

  std::string_view file_;
  std::string_view exif_;
  jpeg_decompress_struct jpeg_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf exit_ = {};
};

}  // namespace

const Codec kJpeg = {[](std::string_view file) { return JpegReader(file).ReadHeader(); },
                     [](std::string_view file, const Pixels& out) {
                       JpegReader reader(file);
                       reader.ReadHeader();
                       reader.ReadPixels(out);
                     }};

}  // namespace sluice::image

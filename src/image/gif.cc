// Reads the first frame of a GIF. Pixels outside that frame, and those of its transparent colour,
// are transparent.

#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <vector>

#include "image/codec.h"

namespace sluice::image {
namespace {

// A GIF that has been read up to the pixels of its first frame.
class FirstFrame {
 public:
  explicit FirstFrame(std::string_view file) : rest_(file) {
    int error = D_GIF_SUCCEEDED;
    gif_.reset(DGifOpen(this, Read, &error));
    if (!gif_) FailWith(error);
    for (GifRecordType type = NextRecord(); type != IMAGE_DESC_RECORD_TYPE; type = NextRecord()) {
      if (type != EXTENSION_RECORD_TYPE) FailDamaged("it has no frame");
      ReadExtension();
    }
    Check(DGifGetImageDesc(gif_.get()));
    if (frame().Width <= 0 || frame().Height <= 0) FailDamaged("its first frame is empty");
  }
  FirstFrame(const FirstFrame&) = delete;
  FirstFrame& operator=(const FirstFrame&) = delete;

  // A frame that reaches beyond the logical screen enlarges it, as in browsers and in Pillow.
  ImageSize size() const {
    return {static_cast<size_t>(std::max(gif_->SWidth, frame().Left + frame().Width)),
            static_cast<size_t>(std::max(gif_->SHeight, frame().Top + frame().Height))};
  }

  // Skips the compressed pixels, and returns whether the file has all of them.
  bool SkipPixels() {
    int code_bits = 0;
    GifByteType* block = nullptr;
    int result = DGifGetCode(gif_.get(), &code_bits, &block);
    while (result == GIF_OK && block != nullptr) result = DGifGetCodeNext(gif_.get(), &block);
    return result == GIF_OK;
  }

  void Decode(const Pixels& out) {
    const Palette palette = MakePalette();
    std::memset(out.row(0), 0, out.size().height * out.row_bytes());
    std::vector<GifPixelType> indices(frame().Width);
    for (const int y : RowOrder()) {
      Check(DGifGetLine(gif_.get(), indices.data(), frame().Width));
      uint8_t* pixel = out.row(frame().Top + y) + frame().Left * Pixels::kChannels;
      for (const GifPixelType index : indices) pixel = std::ranges::copy(palette[index], pixel).out;
    }
  }

 private:
  using Palette = std::array<std::array<uint8_t, Pixels::kChannels>, 256>;
  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int Read(GifFileType* gif, GifByteType* out, int wanted) {
    FirstFrame& self = *static_cast<FirstFrame*>(gif->UserData);
    const size_t count = self.rest_.copy(reinterpret_cast<char*>(out), wanted);
    self.rest_.remove_prefix(count);
    self.ran_out_ = self.ran_out_ || count < static_cast<size_t>(wanted);
    return static_cast<int>(count);
  }

  const GifImageDesc& frame() const { return gif_->Image; }

  [[noreturn]] void FailWith(int error) const {
    if (ran_out_) FailTruncated();
    const char* cause = GifErrorString(error);
    FailDamaged(cause != nullptr ? cause : "its data is damaged");
  }

  void Check(int result) const {
    if (result != GIF_OK) FailWith(gif_->Error);
  }

  GifRecordType NextRecord() {
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    Check(DGifGetRecordType(gif_.get(), &type));
    return type;
  }

  // The first byte of a block is the length of the rest.
  void ReadExtension() {
    int code = 0;
    GifByteType* block = nullptr;
    Check(DGifGetExtension(gif_.get(), &code, &block));
    GraphicsControlBlock control;
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
      transparent_ = control.TransparentColor;
    while (block != nullptr) Check(DGifGetExtensionNext(gif_.get(), &block));
  }

  // An index that the colour table lacks is black.
  Palette MakePalette() const {
    const ColorMapObject* table = frame().ColorMap != nullptr ? frame().ColorMap : gif_->SColorMap;
    if (table == nullptr) FailDamaged("it has no colour table");
    Palette palette;
    for (int i = 0; i < std::ssize(palette); ++i) {
      const GifColorType colour = i < table->ColorCount ? table->Colors[i] : GifColorType{};
      palette[i] = {colour.Red, colour.Green, colour.Blue,
                    static_cast<uint8_t>(i == transparent_ ? 0 : 255)};
    }
    return palette;
  }

  // Returns the frame's rows in the order in which they are stored.
  std::vector<int> RowOrder() const {
    std::vector<int> rows;
    const auto add = [&](int first, int step) {
      for (int y = first; y < frame().Height; y += step) rows.push_back(y);
    };
    add(0, frame().Interlace ? 8 : 1);
    for (int step = 8; frame().Interlace && step > 1; step /= 2) add(step / 2, step);
    return rows;
  }

  std::string_view rest_;
  bool ran_out_ = false;
  std::unique_ptr<GifFileType, Closer> gif_;
  int transparent_ = NO_TRANSPARENT_COLOR;
};

Header InspectGif(std::string_view file) {
  FirstFrame frame(file);
  return {.size = frame.size(), .has_end = frame.SkipPixels()};
}

void DecodeGif(std::string_view file, const Pixels& out) { FirstFrame(file).Decode(out); }

}  // namespace

const Codec kGif = {InspectGif, DecodeGif};

}  // namespace sluice::image

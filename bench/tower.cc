// K3's vision tower at its real size, on square images of noise. The layers share one set of random
// weights, but each reads it from a file, as a real one would.

#include <unistd.h>

#include <bit>
#include <cmath>
#include <random>

#include "base/stopwatch.h"
#include "engine/options.h"
#include "model/vision/image_encoder.h"

namespace sluice {
namespace {

constexpr VisionConfig kTower = {.hidden = 1024,
                                 .layers = 27,
                                 .heads = 12,
                                 .head_dim = 128,
                                 .mlp_width = 4096,
                                 .table = {64, 64},
                                 .text_hidden = 7168,
                                 .projector_epsilon = 1e-5f};

std::vector<float> Noise(size_t count) {
  std::mt19937 random(count);
  std::uniform_real_distribution<float> draw(-1, 1);
  std::vector<float> values(count);
  for (float& value : values) value = draw(random);
  return values;
}

VisionCheckpoint RandomTower() {
  std::vector<uint16_t> halves;
  const auto tensor = [&](uint32_t rows, uint32_t cols) {
    const TensorRef added = {halves.size() * sizeof(uint16_t), rows, cols, 0, DType::kBf16};
    const float scale = rows == 1 ? 1 : 1 / std::sqrt(static_cast<float>(cols));
    for (const float value : Noise(added.elements()))
      halves.push_back(std::bit_cast<uint32_t>(value * scale) >> 16);
    return added;
  };
  const size_t hidden = kTower.hidden, width = kTower.attention_width(), inner = kTower.mlp_width;
  VisionCheckpoint tower = {
      kTower,
      tensor(hidden, kTower.patches.patch_floats()),
      tensor(kTower.table.area(), hidden),
      tensor(1, hidden),
      std::vector(kTower.layers, VisionLayerTensors{tensor(1, hidden), tensor(3 * width, hidden),
                                                    tensor(hidden, width), tensor(1, hidden),
                                                    tensor(inner, hidden), tensor(hidden, inner)}),
      tensor(kTower.merged_width(), kTower.merged_width()),
      tensor(kTower.text_hidden, kTower.merged_width()),
      tensor(1, kTower.text_hidden)};
  const auto path = std::filesystem::temp_directory_path() / fmt::format("tower-{}", getpid());
  WriteWholeFile(SystemStorage(), path,
                 {reinterpret_cast<const char*>(halves.data()), halves.size() * sizeof(uint16_t)});
  tower.shards.push_back(SystemStorage().Open(path));
  std::filesystem::remove(path);
  return tower;
}

void Time(const VisionCheckpoint& tower, Backend& backend, Precision precision, size_t tokens) {
  const auto side = static_cast<size_t>(2 * std::ceil(std::sqrt(tokens)));
  std::vector<float> patches = Noise(side * side * kTower.patches.patch_floats());
  const PreprocessedImage image = {.grid = {side, side}, .tokens = side * side / 4, .patches = [&] {
                                     return std::move(patches);
                                   }};
  const Stopwatch watch;
  ImageEncoder encoder(tower, backend, image, precision, [](size_t, Tensor, Tensor) {});
  while (!encoder.done()) encoder.Step(INFINITY);
  const double seconds = watch.seconds(), flops = ImageEncoder::Flops(kTower, image);
  fmt::print("{} tokens: {:.2f} s for {:.1f} TFLOP; {:.3g} TFLOP/s\n", image.tokens, seconds,
             flops / 1e12, flops / 1e12 / seconds);
  std::fflush(stdout);
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) try {
  using namespace sluice;
  const std::string_view how = argc > 2 ? argv[1] : "";
  if (how != "cpu" && how != "cuda" && how != "strict") {
    fmt::print(stderr, "usage: tower cpu|cuda|strict TOKENS...\n");
    return 2;
  }
  const std::unique_ptr<Backend> backend = MakeBackend({.device = how == "cpu" ? "cpu" : "cuda"});
  const VisionCheckpoint tower = RandomTower();
  for (int i = 2; i < argc; ++i)
    Time(tower, *backend, how == "cuda" ? Precision::kBf16 : Precision::kFloat32,
         std::stoul(argv[i]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tower: %s\n", error.what());
  return 1;
}

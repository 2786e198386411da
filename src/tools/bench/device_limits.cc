#include "tools/bench/device_limits.h"

#include <algorithm>
#include <array>
#include <functional>

#include "backend/offload/device.h"
#include "base/hash.h"
#include "base/stopwatch.h"

namespace sluice {
namespace {

double MedianSeconds(Backend& backend, size_t repeats, const std::function<void()>& work) {
  std::array<double, 5> seconds{};
  for (double& each : seconds) {
    const Stopwatch watch;
    for (size_t i = 0; i < repeats; ++i) work();
    backend.Finish();
    each = watch.seconds() / static_cast<double>(repeats);
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

}  // namespace

DeviceLimits MeasureDevice(Backend& backend) {
  Device& device = Device::Of(backend.memory());
  const uint64_t room = device.budget_bytes() - device.used_bytes();
  size_t side = 8192;
  while (side > 256 && 3 * side * side * sizeof(float) > room) side /= 2;
  const size_t bytes = side * side * sizeof(float);
  const Buffer from = backend.Allocate(side, side), to = backend.Allocate(side, side);
  // Zeros would multiply faster. These values have magnitudes between 1 and 2, whether they are
  // read as float32 or as BF16.
  Pages noise(bytes);
  auto* words = reinterpret_cast<uint64_t*>(noise.data());
  for (size_t i = 0; i < bytes / 8; ++i)
    words[i] = (Scramble(i) & 0x807f807f807f807f) | 0x3f803f803f803f80;
  device.Pin(noise);

  const HostToDeviceCopy upload = {{noise.data(), bytes}, reinterpret_cast<std::byte*>(from.data)};
  const Matrix weights = {.data = upload.to, .rows = side, .cols = side, .on_device = true};
  backend.Finish();
  const double pcie = MedianSeconds(backend, 2, [&] {
    device.Send({&upload, 1}, nullptr)->Wait();
  });
  const double copy = MedianSeconds(backend, 50, [&] { backend.Copy(from, to); });
  const double matmul = MedianSeconds(backend, 5, [&] {
    backend.MatMul({{weights, from, to, Precision::kBf16}});
  });
  const auto size = static_cast<double>(bytes);
  return {2 * size / copy, size / pcie, 2 * static_cast<double>(side * side * side) / matmul};
}

}  // namespace sluice

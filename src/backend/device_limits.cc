#include "backend/device_limits.h"

#include <algorithm>
#include <array>
#include <functional>

#include "backend/device.h"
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
  constexpr size_t kSide = 8192, kBytes = kSide * kSide * sizeof(float);
  Device& device = *backend.device();
  const Buffer from = backend.Allocate(kSide, kSide), to = backend.Allocate(kSide, kSide);
  // Zeros would multiply faster. These are between 1 and 2 in size, as floats and as BF16.
  Pages noise(kBytes);
  auto* words = reinterpret_cast<uint64_t*>(noise.data());
  for (size_t i = 0; i < kBytes / 8; ++i)
    words[i] = (Scramble(i) & 0x807f807f807f807f) | 0x3f803f803f803f80;
  device.Pin(noise);

  const Shipment shipment = {{noise.data(), kBytes}, reinterpret_cast<std::byte*>(from.data)};
  const Matrix weights = {.data = shipment.to, .rows = kSide, .cols = kSide, .on_device = true};
  backend.Finish();
  const double link = MedianSeconds(backend, 2, [&] {
    device.Send({&shipment, 1}, nullptr)->Wait();
  });
  const double copy = MedianSeconds(backend, 50, [&] { backend.Copy(from, to); });
  const double product = MedianSeconds(backend, 5, [&] {
    backend.Multiply({{weights, from, to, Precision::kBf16}});
  });
  return {2.0 * kBytes / copy, kBytes / link, 2.0 * kSide * kSide * kSide / product};
}

}  // namespace sluice

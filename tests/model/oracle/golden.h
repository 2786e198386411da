#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "os/storage.h"
#include "weights/safetensors/safetensors.h"

namespace sluice::test {

// The outputs of Moonshot's own code, from the expected.safetensors in a checkpoint's folder.
// Values are row-major. A key that is not there with that type throws.
class Golden {
 public:
  explicit Golden(const std::filesystem::path& folder);

  std::vector<float> Floats(std::string_view key) const;
  std::vector<int32_t> Ints(std::string_view key) const;
  const Shape& ShapeOf(std::string_view key) const { return Find(key).shape; }

 private:
  const HeaderEntry& Find(std::string_view key) const;
  template <typename T>
  std::vector<T> Read(std::string_view key, std::string_view dtype) const;

  std::unique_ptr<File> file_;
  std::vector<HeaderEntry> entries_;
};

}  // namespace sluice::test

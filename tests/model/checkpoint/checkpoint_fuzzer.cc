// Input: config.json, the index, and the one shard that every name leads to, with a form feed after
// each of the first two. With an empty index, the shard is model.safetensors.

#include <algorithm>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "model/checkpoint/checkpoint.h"
#include "os/forwarding.h"
#include "weights/safetensors/model_folder.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFolder = "fuzz";

class MemoryFile final : public File {
 public:
  MemoryFile(fs::path path, std::string_view bytes) : path_(std::move(path)), bytes_(bytes) {}

  const fs::path& path() const override { return path_; }
  uint64_t size() const override { return bytes_.size(); }
  uint64_t device() const override { return 0; }
  uint64_t stamp() const override { return 0; }
  bool direct() const override { return false; }
  std::optional<ByteRange> FindHole() const override { return std::nullopt; }
  void Read(uint64_t offset, std::span<std::byte> out) const override {
    SLUICE_CHECK(offset <= size() && out.size() <= size() - offset);
    std::copy_n(bytes_.data() + offset, out.size(), reinterpret_cast<char*>(out.data()));
  }
  void ReadPages(uint64_t, std::span<std::byte>) const override { SLUICE_CHECK(false); }

 private:
  fs::path path_;
  std::string_view bytes_;
};

class MemoryStorage final : public ForwardingStorage {
 public:
  explicit MemoryStorage(std::string_view input)
      : config_(TakePart(input)), index_(TakePart(input)), shard_(input) {}

  std::unique_ptr<File> Open(const fs::path& path) override {
    SLUICE_CHECK(*path.lexically_normal().begin() == kFolder);
    const fs::path name = path.filename();
    if (name == kGenerationConfigFile) return nullptr;
    const auto bytes = name == kConfigFile ? config_ : name == kIndexFile ? index_ : shard_;
    return bytes.empty() ? nullptr : std::make_unique<MemoryFile>(path, bytes);
  }

 private:
  static std::string_view TakePart(std::string_view& input) {
    const std::string_view part = input.substr(0, input.find('\f'));
    input.remove_prefix(std::min(part.size() + 1, input.size()));
    return part;
  }

  std::string_view config_, index_, shard_;
};

}  // namespace
}  // namespace sluice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sluice;
  MemoryStorage storage({reinterpret_cast<const char*>(data), size});
  try {
    const Checkpoint checkpoint = OpenCheckpoint(storage, kFolder);
    const TensorRef& head = checkpoint.architecture.head.codes;
    SLUICE_CHECK(head && head.offset + head.bytes() <= checkpoint.shards.at(head.shard)->size());
  } catch (const Error& error) {
    SLUICE_CHECK(error.kind() == ErrorKind::kCheckpoint);
  }
  return 0;
}

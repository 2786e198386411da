// Finds tensors by name in a model's shards, whatever the architecture. The code of a model family
// claims the tensors that it knows, and can then ask which are left over.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "os/storage.h"
#include "weights/safetensors/name_table.h"
#include "weights/safetensors/safetensors.h"

namespace sluice {

struct TensorForm {
  std::string dtype;
  Shape shape;

  bool operator<(const TensorForm& other) const {
    return std::tie(shape, dtype) < std::tie(other.shape, other.dtype);
  }
};

struct StoredTensor {
  const TensorForm* form = nullptr;  // Owned by the catalog.
  uint64_t offset = 0;
  uint32_t shard = 0;
};

// Not thread-safe, since even a lookup changes it.
class TensorCatalog {
 public:
  // Lists the tensors whose names start with `prefix`. It opens only the shards that hold such
  // tensors, and checks them and the index against each other. Throws kCheckpoint or kIo.
  TensorCatalog(Storage& storage, std::span<const std::filesystem::path> folders,
                std::string prefix, bool allow_holes);
  TensorCatalog(const TensorCatalog&) = delete;
  TensorCatalog& operator=(const TensorCatalog&) = delete;

  // Returns the tensor's dtype, or "" if there is no such tensor.
  std::string_view TypeOf(std::string_view name) const;
  // Marks the tensor as known, and returns it. Absent if there is no such tensor.
  std::optional<StoredTensor> Claim(std::string_view name);
  // Claims a tensor, and throws kCheckpoint unless it is there, as BF16 and in that shape.
  TensorRef ClaimBf16(const std::string& name, const Shape& shape);
  // The names of the tensors that were not claimed. The views last as long as the catalog.
  std::vector<std::string_view> Unclaimed() const;

  // The file that lists the tensors: the index, or the only shard.
  const std::string& source() const { return source_; }
  // Shards are numbered in the order of their names.
  const File& shard(uint32_t number) const { return *shards_[number]; }
  std::vector<std::unique_ptr<File>> TakeShards() && { return std::move(shards_); }

 private:
  // Lists the index's wanted tensors, and returns the names of their shards.
  std::vector<std::string> ListFromIndex(const File& index);
  bool IsWanted(std::string_view name) const;
  void List(std::string_view name, uint32_t shard);
  void OpenShards(Storage& storage, std::span<const std::filesystem::path> folders,
                  const std::vector<std::string>& names);
  std::optional<size_t> Find(std::string_view name);
  void Locate(HeaderEntry entry, uint32_t shard);

  std::string prefix_;
  std::string source_;
  std::vector<std::unique_ptr<File>> shards_;
  std::set<TensorForm> forms_;  // Half a million tensors share a few dozen forms.
  NameTable names_;
  size_t next_ = 0;                    // Find tries this number first.
  std::vector<StoredTensor> tensors_;  // By the number of the name, as is `claimed_`.
  std::vector<bool> claimed_;
};

}  // namespace sluice

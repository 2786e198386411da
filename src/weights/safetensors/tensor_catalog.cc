#include "weights/safetensors/tensor_catalog.h"

#include <algorithm>
#include <map>

#include <fmt/ranges.h>

#include "weights/safetensors/derived_buffers.h"
#include "weights/safetensors/model_folder.h"
#include "weights/safetensors/refusal.h"
#include "weights/safetensors/shard_index.h"

namespace sluice {
namespace {

[[noreturn]] void RefuseDisagreement(const std::string& index, const File& shard,
                                     std::string_view tensor, std::string_view problem) {
  Refuse("{} disagrees with {}: tensor {} {}. Download both again, from the same revision.", index,
         shard.path().string(), Quoted(tensor), problem);
}

}  // namespace

TensorCatalog::TensorCatalog(Storage& storage, std::span<const std::filesystem::path> folders,
                             std::string prefix, bool allow_holes)
    : prefix_(std::move(prefix)) {
  const std::unique_ptr<File> index = OpenModelFile(storage, folders, kIndexFile);
  if (index != nullptr) {
    source_ = index->path().string();
    OpenShards(storage, folders, ListFromIndex(*index));
  } else if (std::unique_ptr<File> only = OpenModelFile(storage, folders, kSingleShardFile)) {
    source_ = only->path().string();
    shards_.push_back(std::move(only));
  } else {
    Refuse(
        "{} has neither {} nor {}. Finish the download. Sluice reads only safetensors files, not "
        "GGUF or PyTorch ones.",
        folders.front().string(), kIndexFile, kSingleShardFile);
  }

  ReadSafetensorsHeaders(shards_, [&](size_t shard, std::vector<HeaderEntry> entries) {
    if (!allow_holes) CheckFullyWritten(*shards_[shard], entries);
    for (HeaderEntry& entry : entries) {
      if (!IsWanted(entry.name)) continue;
      if (index == nullptr) List(entry.name, shard);
      Locate(std::move(entry), shard);
    }
  });
  for (size_t number = 0; number < tensors_.size(); ++number) {
    if (tensors_[number].form != nullptr) continue;
    RefuseDisagreement(source_, shard(tensors_[number].shard), names_[number],
                       "is missing from the shard");
  }
  claimed_.resize(tensors_.size());
}

std::vector<std::string> TensorCatalog::ListFromIndex(const File& index) {
  std::map<std::string, uint32_t, std::less<>> arrival;  // Shards, numbered as they first appear.
  ReadShardIndex(index, [&](std::string_view tensor, std::string_view file) {
    if (!IsWanted(tensor)) return;
    if (tensors_.empty()) names_.Reserve(index.size());
    auto found = arrival.find(file);
    if (found == arrival.end()) found = arrival.emplace(file, arrival.size()).first;
    List(tensor, found->second);
  });

  std::vector<std::string> files;
  std::vector<uint32_t> rank(arrival.size());
  for (const auto& [file, number] : arrival) {
    rank[number] = static_cast<uint32_t>(files.size());
    files.push_back(file);
  }
  for (StoredTensor& tensor : tensors_) tensor.shard = rank[tensor.shard];
  return files;
}

// Tools drop derived buffers from the shards or from the index alone, so neither counts them.
bool TensorCatalog::IsWanted(std::string_view name) const {
  return name.starts_with(prefix_) && !IsDerivedBuffer(name);
}

void TensorCatalog::List(std::string_view name, uint32_t shard) {
  if (!names_.Add(name)) {
    Refuse("{} is damaged: it lists tensor {} twice. Download it again.", source_, Quoted(name));
  }
  tensors_.push_back({.shard = shard});
}

void TensorCatalog::OpenShards(Storage& storage, std::span<const std::filesystem::path> folders,
                               const std::vector<std::string>& names) {
  for (const std::string& name : names) shards_.push_back(OpenModelFile(storage, folders, name));
  const auto first = std::find(shards_.begin(), shards_.end(), nullptr);
  if (first == shards_.end()) return;
  Refuse(
      "{} is missing ({} of the {} shards needed). Finish the download with `sluice pull`, or name "
      "all of the model's folders, as in /a/model:/b/model.",
      (folders.front() / names[first - shards_.begin()]).string(),
      std::count(first, shards_.end(), nullptr), shards_.size());
}

// Names are mostly asked for in the order of the index, and trying the next one first saves the
// table's cache misses.
std::optional<size_t> TensorCatalog::Find(std::string_view name) {
  const std::optional<size_t> number =
      next_ < names_.size() && names_[next_] == name ? next_ : names_.Find(name);
  if (number) next_ = *number + 1;
  return number;
}

void TensorCatalog::Locate(HeaderEntry entry, uint32_t shard) {
  const File& file = *shards_[shard];
  const std::optional<size_t> number = Find(entry.name);
  if (!number) RefuseDisagreement(source_, file, entry.name, "is missing from the index");
  StoredTensor& tensor = tensors_[*number];
  if (tensor.shard != shard) {
    RefuseDisagreement(source_, file, entry.name,
                       "is listed under " + shards_[tensor.shard]->path().filename().string());
  }
  if (tensor.form != nullptr) RefuseDisagreement(source_, file, entry.name, "is there twice");
  tensor.form = &*forms_.insert({std::move(entry.dtype), std::move(entry.shape)}).first;
  tensor.offset = entry.range.offset;
}

std::string_view TensorCatalog::TypeOf(std::string_view name) const {
  const std::optional<size_t> number = names_.Find(name);
  return number ? tensors_[*number].form->dtype : std::string_view();
}

std::optional<StoredTensor> TensorCatalog::Claim(std::string_view name) {
  const std::optional<size_t> number = Find(name);
  if (!number) return std::nullopt;
  claimed_[*number] = true;
  return tensors_[*number];
}

TensorRef TensorCatalog::ClaimBf16(const std::string& name, const Shape& shape) {
  const std::optional<StoredTensor> stored = Claim(name);
  if (!stored)
    Refuse("{} lacks tensor {}, so it is a variant that Sluice does not run.", source_,
           Quoted(name));
  if (stored->form->dtype != DTypeName(DType::kBf16) || stored->form->shape != shape) {
    Refuse(
        "{}: tensor {} is {} [{}], but config.json calls for BF16 [{}]. Use the published files of "
        "one revision, not converted ones.",
        source_, Quoted(name), Quoted(stored->form->dtype), fmt::join(stored->form->shape, ", "),
        fmt::join(shape, ", "));
  }
  const uint64_t cols = Elements(std::span(shape).subspan(1));
  return {stored->offset, static_cast<uint32_t>(shape[0]), static_cast<uint32_t>(cols),
          stored->shard, DType::kBf16};
}

std::vector<std::string_view> TensorCatalog::Unclaimed() const {
  std::vector<std::string_view> names;
  for (size_t number = 0; number < claimed_.size(); ++number) {
    if (!claimed_[number]) names.push_back(names_[number]);
  }
  return names;
}

}  // namespace sluice

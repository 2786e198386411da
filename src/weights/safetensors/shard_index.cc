#include "weights/safetensors/shard_index.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <string>

#include <simdjson.h>

#include "base/units.h"
#include "os/pages.h"
#include "weights/safetensors/refusal.h"

namespace sluice {
namespace {

constexpr uint64_t kMaxIndexBytes = 1'000'000'000;  // K3's has 60 MB.
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// A path is judged by its name alone, since the files of a Hugging Face snapshot are links that do
// lead outside the folder.
void CheckShardPath(std::string_view shard, const std::string& source) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  if (shard.empty() || std::any_of(shard.begin(), shard.end(), is_control)) {
    Refuse("{} is damaged: {} is not a file name. Download it again.", source, Quoted(shard));
  }
  const std::filesystem::path path(shard);
  if (path.has_root_path() || std::find(path.begin(), path.end(), "..") != path.end()) {
    Refuse(
        "{} names the shard {}, a path that leaves the model's folder. Get the model "
        "from a source that you trust.",
        source, Quoted(shard));
  }
}

// Unescaping copies, so keys without escapes (in practice all 40 MB) are used where they lie.
std::string_view KeyOf(simdjson::ondemand::field& field) {
  const char* raw = field.key().raw();
  const size_t length = std::strcspn(raw, "\"\\");
  return raw[length] == '"' ? std::string_view(raw, length) : field.unescaped_key().value();
}

}  // namespace

void ReadShardIndex(const File& index, const IndexVisitor& visit) {
  const std::string source = index.path().string();
  if (index.size() > kMaxIndexBytes) {
    Refuse("{} has {}, too much for an index. Download it again.", source,
           FormatSize(index.size()));
  }
  const Pages buffer(index.size() + simdjson::SIMDJSON_PADDING);
  index.Read(0, {buffer.data(), index.size()});
  std::string_view json(reinterpret_cast<const char*>(buffer.data()), index.size());
  if (json.starts_with(kByteOrderMark)) json.remove_prefix(kByteOrderMark.size());

  try {
    simdjson::ondemand::parser parser;
    simdjson::ondemand::document root =
        parser.iterate(json.data(), json.size(), json.size() + simdjson::SIMDJSON_PADDING);
    simdjson::ondemand::object weight_map = root["weight_map"];
    std::string_view checked;
    for (simdjson::ondemand::field field : weight_map) {
      const std::string_view tensor = KeyOf(field);
      const std::string_view shard = field.value().get_string();
      if (shard.empty() || shard != checked) CheckShardPath(shard, source);
      checked = shard;
      visit(tensor, shard);
    }
  } catch (const simdjson::simdjson_error&) {
    Refuse(
        "{} is damaged: it is not JSON with a weight_map from tensors to files. Download it again.",
        source);
  }
}

}  // namespace sluice

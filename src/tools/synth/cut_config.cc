#include "tools/synth/cut_config.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "model/checkpoint/checkpoint.h"

namespace sluice {
namespace {

void CutEachObject(nlohmann::ordered_json& object, const ConfigCut& cut) {
  const auto limit = [&](std::initializer_list<const char*> keys, size_t most) {
    for (const char* key : keys) {
      if (object.contains(key) && object[key].is_number_unsigned())
        object[key] = std::min(object[key].get<size_t>(), most);
    }
  };
  limit({"num_hidden_layers"}, cut.layers);
  limit({"num_experts", "num_local_experts", "n_routed_experts"}, cut.experts);
  limit({"vocab_size"}, cut.vocabulary);
  limit({"ngram_vocab_size_base"}, cut.ngram_rows);
  for (const auto& [key, value] : object.items()) {
    if (value.is_object()) CutEachObject(value, cut);
    if (!value.is_array()) continue;
    auto& list = value.get_ref<nlohmann::ordered_json::array_t&>();
    // Some lists have an entry for each layer, and others the numbers of layers, mostly from 1.
    if (key.ends_with("layer_types") || key == "compress_ratios") {
      list.resize(std::min(list.size(), cut.layers));
    } else if (key.ends_with("_layers") || key == "ple_layer_ids") {
      const size_t last = key == "mlp_only_layers" ? cut.layers - 1 : cut.layers;
      std::erase_if(list, [&](const auto& each) {
        return each.is_number_unsigned() && each.template get<size_t>() > last;
      });
    }
  }
}

}  // namespace

std::string CutConfigJson(const std::filesystem::path& folder, const ConfigCut& cut) {
  std::string text;
  ReadModelConfig(SystemStorage(), folder, text);
  nlohmann::ordered_json root =
      nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (root.is_discarded()) {
    Fail(ErrorKind::kCheckpoint, "the config.json in {} is not strict JSON. Correct it.",
         folder.string());
  }
  CutEachObject(root, cut);
  return root.dump(2) + "\n";
}

}  // namespace sluice

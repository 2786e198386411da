#include "model/families/families.h"

#include <fmt/format.h>

#include <iterator>
#include <utility>

namespace sluice {

// Each of these is defined in its family's file.
using ConfigReader = ModelConfig(const ConfigObject& root);
ConfigReader ReadGraniteMoe, ReadKimiK3, ReadKimiLinear, ReadLlama, ReadQwen3, ReadQwen3Moe;

ModelConfig ParseModelConfig(std::string_view json, const std::string& source) {
  static constexpr std::pair<std::string_view, ConfigReader*> kFamilies[] = {
      {"kimi_k3", ReadKimiK3}, {"kimi_linear", ReadKimiLinear}, {"llama", ReadLlama},
      {"qwen3", ReadQwen3},    {"qwen3_moe", ReadQwen3Moe},     {"granitemoe", ReadGraniteMoe}};
  const ConfigObject root = ConfigObject::Parse(json, source);
  std::string known = "the architectures";
  for (const auto& [type, read] : kFamilies) {
    if (root.Has("model_type") && root.Text("model_type") == type) return read(root);
    const bool last = type == std::rbegin(kFamilies)->first;
    known += fmt::format(R"({} "{}")", type == kFamilies[0].first ? "" : last ? " and" : ",", type);
  }
  root.Unsupported("model_type", known);
}

}  // namespace sluice

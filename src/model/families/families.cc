#include "model/families/families.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>
#include <vector>

namespace sluice {

// Each of these is defined in its family's file.
using ConfigReader = ModelConfig(const ConfigObject& root);
ConfigReader ReadDeepseekV4, ReadGraniteMoe, ReadKimiK3, ReadKimiLinear, ReadLlama, ReadQwen3,
    ReadQwen3Moe, ReadQwen35Moe, ReadQwen4;

ModelConfig ParseModelConfig(std::string_view json, const std::string& source) {
  static constexpr std::pair<std::string_view, ConfigReader*> kFamilies[] = {
      {"kimi_k3", ReadKimiK3},
      {"kimi_k31", ReadKimiK3},
      {"kimi_linear", ReadKimiLinear},
      {"llama", ReadLlama},
      {"qwen3", ReadQwen3},
      {"qwen3_moe", ReadQwen3Moe},
      {"qwen3_5_moe", ReadQwen35Moe},
      {"qwen3_5_moe_text", ReadQwen35Moe},
      {"qwen4_exp", ReadQwen4},
      {"qwen4_exp_text", ReadQwen4},
      {"deepseek_v4", ReadDeepseekV4},
      {"granitemoe", ReadGraniteMoe}};
  const ConfigObject root = ConfigObject::Parse(json, source);
  const std::string wanted = root.Has("model_type") ? root.Text("model_type") : "";
  std::vector<std::string> known;
  for (const auto& [type, read] : kFamilies) {
    if (type == wanted) return read(root);
    known.push_back(fmt::format(R"("{}")", type));
  }
  const std::string others = fmt::format("{}", fmt::join(known.begin(), known.end() - 1, ", "));
  root.Unsupported("model_type", fmt::format("the architectures {} and {}", others, known.back()));
}

}  // namespace sluice

// Recognises tensors that older tools saved into checkpoints although they are not weights, but
// follow from config.json: rotary tables, attention masks and position numbers. Sluice ignores them
// and computes its own, as transformers does.
#pragma once

#include <algorithm>
#include <string_view>

namespace sluice {

inline bool IsDerivedBuffer(std::string_view tensor) {
  // Nearly all of K3's half a million tensors return here, which saves the search below.
  if (tensor.ends_with("weight_packed") || tensor.ends_with("weight_scale")) return false;
  // GPT-2 and the models that copied it call an attention module's causal mask "bias". A learned
  // bias belongs to a projection within that module, so it matches none of these.
  constexpr std::string_view kEndings[] = {
      "inv_freq",    "cos_cached",      "sin_cached",      "cos_cache",      "sin_cache",
      "freqs_cis",   "freqs_cos",       "freqs_sin",       "rope.freqs",     "position_ids",
      "causal_mask", "attention_mask",  "attn_mask",       "masked_bias",    ".attn.bias",
      ".attn.mask",  ".self_attn.bias", ".self_attn.mask", ".attention.bias"};
  return tensor.find("rotary_emb.") != std::string_view::npos ||
         std::ranges::any_of(kEndings, [&](std::string_view end) { return tensor.ends_with(end); });
}

}  // namespace sluice

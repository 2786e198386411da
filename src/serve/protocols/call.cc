#include "serve/protocols/call.h"

#include <algorithm>

#include <nlohmann/json.hpp>

namespace sluice::api {

std::optional<Fault> FitContext(Call& call, Vendor vendor, size_t context) {
  size_t prompt = 1;
  for (const Opening& opening : call.query.openings) prompt = std::max(prompt, opening.ids.size());
  if (prompt > context) return ContextFault(vendor, prompt, 0, context);
  const size_t room = context - prompt + 1;  // The last token takes no position.
  std::optional<size_t>& max_tokens = call.query.settings.max_tokens;
  if (call.insists_on_max_tokens && max_tokens > room)
    return ContextFault(vendor, prompt, *max_tokens, context);
  max_tokens = std::min(max_tokens.value_or(room), room);
  call.query.wants_max_tokens = call.insists_on_max_tokens;
  return std::nullopt;
}

std::string Event(const Values& data) {
  const std::string name = data.value("type", "");
  return fmt::format("{}data: {}\n\n", name.empty() ? "" : "event: " + name + '\n', Dump(data));
}

}  // namespace sluice::api

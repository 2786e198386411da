#include "engine/route_trace.h"

#include <algorithm>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace sluice {
namespace {

using nlohmann::json;

// Returns what is wrong with a token's line, or nothing.
std::string AppendRoutes(const json& layers, const RouteShape& shape, std::vector<uint32_t>& to) {
  if (layers.size() != shape.layers) {
    return fmt::format("it has {} layers, and the model has {} with experts", layers.size(),
                       shape.layers);
  }
  for (const json& layer : layers) {
    if (!layer.is_array() || layer.size() != shape.top_k) {
      return fmt::format("each layer needs a list of {} experts", shape.top_k);
    }
    const auto first = std::ssize(to);
    for (const json& id : layer) {
      if (!id.is_number_unsigned() || id.get<uint64_t>() >= shape.experts) {
        return fmt::format("{} is no expert: they go from 0 to {}",
                           id.is_number() ? id.dump() : id.type_name(), shape.experts - 1);
      }
      if (std::find(to.begin() + first, to.end(), id.get<uint32_t>()) != to.end()) {
        return fmt::format("expert {} is twice in one layer", id.dump());
      }
      to.push_back(id.get<uint32_t>());
    }
  }
  return "";
}

}  // namespace

RouteTrace::RouteTrace(std::string_view text, const std::string& source, const RouteShape& shape)
    : shape_(shape) {
  bool first = true;
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;

    const json entry = json::parse(line, nullptr, /*allow_exceptions=*/false);
    const auto experts = entry.find("experts");
    const bool is_token = experts != entry.end() && experts->is_array();
    const bool is_header = std::exchange(first, false) && entry.is_object() && !is_token;
    if (is_header) continue;
    const std::string fault = is_token ? AppendRoutes(*experts, shape, experts_)
                                       : "it is not a JSON object with a list \"experts\"";
    if (!fault.empty()) {
      Fail(ErrorKind::kInput, "{}, line {}: {}. Use routes of this model, as --dump-routes writes.",
           source, number, fault);
    }
  }
  if (experts_.empty()) {
    Fail(ErrorKind::kInput, "{} holds no routes. Use a file as --dump-routes writes.", source);
  }
}

size_t RouteTrace::OffsetOf(size_t position, size_t layer) const {
  return position % tokens() * shape_.per_token() + layer * shape_.top_k;
}

std::span<const uint32_t> RouteTrace::At(size_t position, size_t layer) const {
  return std::span(experts_).subspan(OffsetOf(position, layer), shape_.top_k);
}

std::span<const uint32_t> RouteTrace::PredictionAt(size_t position, size_t layer) const {
  if (predictions_.empty()) return {};
  return std::span(predictions_).subspan(OffsetOf(position, layer), shape_.top_k);
}

RouteTrace RouteTrace::StartingAt(size_t position) const {
  RouteTrace moved = *this;
  const auto shift = static_cast<ptrdiff_t>(OffsetOf(position, 0));
  for (std::vector<uint32_t>* all : {&moved.experts_, &moved.predictions_}) {
    if (!all->empty()) std::rotate(all->begin(), all->end() - shift, all->end());
  }
  return moved;
}

RouteTrace RouteTrace::After(size_t count) const {
  SLUICE_CHECK(count < tokens());
  RouteTrace rest = *this;
  const auto skipped = static_cast<ptrdiff_t>(OffsetOf(count, 0));
  for (std::vector<uint32_t>* all : {&rest.experts_, &rest.predictions_}) {
    if (!all->empty()) all->erase(all->begin(), all->begin() + skipped);
  }
  return rest;
}

std::string RouteHeaderLine(const RouteShape& shape, const std::string& model) {
  const nlohmann::ordered_json header = {{"model", model},
                                         {"layers", shape.layers},
                                         {"experts", shape.experts},
                                         {"top_k", shape.top_k},
                                         {"source", "sluice"}};
  return header.dump(-1, ' ', false, json::error_handler_t::replace) + '\n';
}

std::string RouteLine(const RouteShape& shape, size_t position, bool in_prompt,
                      std::span<const uint32_t> experts) {
  std::string line = fmt::format(R"({{"seq":0,"pos":{},"phase":"{}","experts":[)", position,
                                 in_prompt ? "prefill" : "decode");
  for (size_t layer = 0; layer < shape.layers; ++layer) {
    line += fmt::format("{}[{}]", layer == 0 ? "" : ",",
                        fmt::join(experts.subspan(layer * shape.top_k, shape.top_k), ","));
  }
  return line + "]}\n";
}

}  // namespace sluice

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Routing as JSON Lines: a header, then a line for each token. docs/cli.md gives the format.
namespace sluice {

struct RouteShape {
  size_t layers = 0;  // Only those that have experts.
  size_t experts = 0;
  size_t top_k = 0;

  size_t per_token() const { return layers * top_k; }
};

// Routes to force on a sequence: line n for position n, starting over when the lines run out.
class RouteTrace {
 public:
  // `text` is UTF-8. Throws kInput, naming `source` and the line, unless it fits `shape`.
  RouteTrace(std::string_view text, const std::string& source, const RouteShape& shape);
  // By token, then layer.
  RouteTrace(std::vector<uint32_t> experts, const RouteShape& shape)
      : shape_(shape), experts_(std::move(experts)) {}

  size_t tokens() const { return experts_.size() / shape_.per_token(); }
  std::span<const uint32_t> At(size_t position, size_t layer) const;
  // Without the first so many tokens, which are not all.
  RouteTrace After(size_t count) const;

 private:
  RouteShape shape_;
  std::vector<uint32_t> experts_;
};

// These end with a newline. `experts` has top_k for each layer.
std::string RouteHeaderLine(const RouteShape& shape, const std::string& model);
std::string RouteLine(const RouteShape& shape, size_t position, bool in_prompt,
                      std::span<const uint32_t> experts);

}  // namespace sluice

// The experts that each token was routed to, as JSON Lines: a header, then a line for each token.
// docs/cli.md gives the format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

struct RouteShape {
  size_t layers = 0;  // The layers that have experts.
  size_t experts = 0;
  size_t top_k = 0;

  size_t per_token() const { return layers * top_k; }
};

// Routes to force on a sequence: line n for position n, starting over when the lines run out.
class RouteTrace {
 public:
  // `text` is UTF-8. Throws kInput, naming `source` and the line, unless it fits `shape`.
  RouteTrace(std::string_view text, const std::string& source, const RouteShape& shape);
  // `experts` are ordered by token, then by layer. `predictions` has none, or as many again, which
  // then take the place of those that prefetch would make.
  RouteTrace(std::vector<uint32_t> experts, const RouteShape& shape,
             std::vector<uint32_t> predictions = {})
      : shape_(shape), experts_(std::move(experts)), predictions_(std::move(predictions)) {}

  size_t tokens() const { return experts_.size() / shape_.per_token(); }
  std::span<const uint32_t> At(size_t position, size_t layer) const;
  // Returns no experts if the trace has no predictions.
  std::span<const uint32_t> PredictionAt(size_t position, size_t layer) const;
  // Returns the same routes, with the first token's at `position`.
  RouteTrace StartingAt(size_t position) const;
  // Returns the trace without its first `count` tokens. At least one token must remain.
  RouteTrace After(size_t count) const;

 private:
  size_t OffsetOf(size_t position, size_t layer) const;

  RouteShape shape_;
  std::vector<uint32_t> experts_, predictions_;
};

// Both lines end with a newline. `experts` has top_k for each layer.
std::string RouteHeaderLine(const RouteShape& shape, const std::string& model);
std::string RouteLine(const RouteShape& shape, size_t position, bool in_prompt,
                      std::span<const uint32_t> experts);

}  // namespace sluice

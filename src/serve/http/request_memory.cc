#include "serve/http/request_memory.h"

#include <algorithm>

#include "base/units.h"
#include "serve/protocols/call.h"

namespace sluice::server {

std::optional<api::Fault> Reserve(Quota::Lease& lease, size_t bytes, std::string_view purpose) {
  if (lease.Resize(bytes)) return std::nullopt;
  const std::string need =
      fmt::format("the request needs at least {} of memory, and the server has {} for {}",
                  FormatSize(bytes), FormatSize(lease.limit()), purpose);
  if (bytes <= lease.limit())
    return api::Fault{api::Status::kBusy, need + ", of which others now hold too much. Try again."};
  return api::Fault{api::Status::kTooLarge, need + ". Send a smaller request, or raise --memory."};
}

size_t DecodingBytes(std::string_view body) {
  // The body's text is copied several times, and at worst each byte becomes a token id.
  constexpr size_t kCopies = 12;
  const auto begins_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  const size_t values = std::ranges::count_if(body, begins_value);
  return kCopies * body.size() + 2 * sizeof(Json) * std::min(values, api::kMaxBodyValues);
}

}  // namespace sluice::server

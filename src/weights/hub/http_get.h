#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "os/storage.h"

// One HTTP request, with no redirects and no retries.
namespace sluice::hub {

struct HttpHead {
  long status = 0;                             // 0 if none came.
  std::map<std::string, std::string> headers;  // By their names in lower case.

  // Empty if absent.
  std::string operator[](const std::string& name) const;
};

struct HttpGet {
  std::string url;
  std::string token;
  std::optional<ByteRange> range;
  // Pieces of a 2xx response's body. False ends the request. It may throw.
  std::function<bool(const HttpHead&, std::span<const std::byte>)> on_body;
  std::function<bool()> stopped;
};

struct HttpResult {
  HttpHead head;
  std::string fault;      // Why the connection failed, or the body is short.
  bool hopeless = false;  // Trying again would change nothing.
  std::string redirect;   // Absolute.
};

// Proxies are those of the usual variables. Each thread keeps its connections open.
HttpResult Perform(const HttpGet& get);

// "https://host:443". Empty unless the URL is a sound one of HTTP or HTTPS.
std::string OriginOf(const std::string& url);
// "/a/b", without the query. Empty unless the URL is a sound one.
std::string PathOfUrl(const std::string& url);
std::string Escaped(std::string_view segment);

}  // namespace sluice::hub

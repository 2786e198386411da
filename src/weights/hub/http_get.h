// One HTTP GET through libcurl, with no redirects and no retries. Hub adds those.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "os/storage.h"

namespace sluice::hub {

struct HttpHead {
  long status = 0;                             // 0 if no response came.
  std::map<std::string, std::string> headers;  // By their names in lower case.

  // The value of a header, or an empty string if it is absent.
  std::string operator[](const std::string& name) const;
};

struct HttpGet {
  std::string url;
  std::string token;
  std::optional<ByteRange> range;
  // Gets the body of a 2xx response, part by part. Returning false ends the request. It may throw.
  std::function<bool(const HttpHead&, std::span<const std::byte>)> on_body;
  std::function<bool()> stopped;  // Is polled, and ends the request by returning true.
};

struct HttpResult {
  HttpHead head;
  std::string fault;       // Why the connection failed, or the body is short.
  bool permanent = false;  // Trying again would change nothing.
  std::string redirect;    // The absolute URL that the response redirects to, if any.
};

// Sends the request, through the proxy that libcurl's environment variables name. Each thread keeps
// its connections open.
HttpResult Perform(const HttpGet& get);

// The origin of `url`, like "https://host:443". Empty unless it is a valid HTTP or HTTPS URL.
std::string OriginOf(const std::string& url);
// The path of `url` without its query, like "/a/b". Empty unless it is a valid URL.
std::string PathOfUrl(const std::string& url);
// Percent-encodes one segment of a URL's path.
std::string Escaped(std::string_view segment);

}  // namespace sluice::hub

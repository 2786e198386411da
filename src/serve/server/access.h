#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/cache_scope.h"
#include "serve/http/http.h"

namespace sluice::server {

struct AccessOptions {
  std::vector<std::string> api_keys;  // A client must send one of them, unless there is none.
  bool allow_anyone = false;          // Beyond this machine, without a key.
  // Beside the server's own. "*" is any.
  std::vector<std::string> hosts;
  std::vector<std::string> origins;
};

// Who may use the server. Any page in a browser can send requests to this machine, and by giving
// its own name this machine's address can even read the responses; hence Origin and Host.
class Access {
 public:
  // For a server at `host`. Throws kUsage if that would be open to others by accident.
  Access(const std::string& host, AccessOptions options);

  std::optional<api::Fault> CheckSource(const HttpHead& head) const;
  std::optional<api::Fault> CheckKey(const HttpHead& head) const;
  // Returns the scope of the request's key, which must have passed CheckKey. A server without keys
  // has one scope, which is not the command line's.
  CacheScope ScopeOf(const HttpHead& head) const;
  bool has_several_keys() const { return options_.api_keys.size() > 1; }
  // What lets an allowed page elsewhere read a response.
  Headers CorsHeaders(const HttpHead& head) const;

 private:
  // Returns the server's key that the request carries, or null.
  const std::string* KeyOf(const HttpHead& head) const;
  bool Allows(const std::string& host) const;

  AccessOptions options_;
  bool loopback_;
};

}  // namespace sluice::server

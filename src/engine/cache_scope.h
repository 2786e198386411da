// Says which requests may share computed state. Requests of different scopes share no entry of the
// prefix cache, KV block, row of a pass or encoded image, so `cached_tokens` and the time to the
// first token tell none of them what another has sent.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string_view>

namespace sluice {

// The default scope is that of the command line and the library.
class CacheScope {
 public:
  // Returns a scope that is apart from this one and from those of all other secrets. A secret is,
  // for example, an API key or a `cache_salt`.
  CacheScope Within(std::string_view secret) const;
  // Returns the scope that `inner`, which was derived from the default scope, has within this one.
  CacheScope Within(const CacheScope& inner) const;

  // Returns the number that stands for this scope in files, which is 0 for the default scope.
  // Whoever reads a file can test guesses at the secrets against that number, so computing it takes
  // tens of milliseconds on purpose, and `salt` keeps that work from serving for other folders.
  uint64_t StoredTag(std::string_view salt) const;
  // Returns a number that stands for this scope in memory. It is quick, and must not be stored.
  uint64_t QuickTag() const;

  auto operator<=>(const CacheScope&) const = default;

 private:
  CacheScope Derive(char kind, std::string_view more) const;
  std::string_view bytes() const;

  std::array<unsigned char, 32> digest_{};
};

}  // namespace sluice

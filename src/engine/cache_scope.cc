#include "engine/cache_scope.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <cstring>
#include <string>

#include "base/check.h"

namespace sluice {
namespace {

// The engine's thread pays for these rounds once for each new scope, while all requests wait.
constexpr int kStretchingRounds = 200'000;

}  // namespace

CacheScope CacheScope::Within(std::string_view secret) const { return Derive('s', secret); }

CacheScope CacheScope::Within(const CacheScope& inner) const {
  return inner == CacheScope() ? *this : Derive('i', inner.bytes());
}

CacheScope CacheScope::Derive(char kind, std::string_view more) const {
  const std::string input = fmt::format("{}{}{}", bytes(), kind, more);
  CacheScope scope;
  SHA256(reinterpret_cast<const unsigned char*>(input.data()), input.size(), scope.digest_.data());
  return scope;
}

std::string_view CacheScope::bytes() const {
  return {reinterpret_cast<const char*>(digest_.data()), digest_.size()};
}

uint64_t CacheScope::QuickTag() const {
  uint64_t tag = 0;
  std::memcpy(&tag, digest_.data(), sizeof(tag));
  return tag;
}

uint64_t CacheScope::StoredTag(std::string_view salt) const {
  uint64_t tag = 0;
  if (*this == CacheScope()) return tag;
  const int succeeded = PKCS5_PBKDF2_HMAC(
      bytes().data(), static_cast<int>(bytes().size()),
      reinterpret_cast<const unsigned char*>(salt.data()), static_cast<int>(salt.size()),
      kStretchingRounds, EVP_sha256(), sizeof(tag), reinterpret_cast<unsigned char*>(&tag));
  SLUICE_CHECK(succeeded == 1);
  return tag;
}

}  // namespace sluice

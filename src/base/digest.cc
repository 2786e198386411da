#include "base/digest.h"

#include <array>

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include "base/error.h"

namespace sluice {

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const EVP_MD* method = kind == Kind::kSha1 ? EVP_sha1() : EVP_sha256();
  SLUICE_CHECK(context_ && EVP_DigestInit_ex(context_.get(), method, nullptr) == 1);
}

void Digest::Add(std::span<const std::byte> bytes) {
  SLUICE_CHECK(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Digest::Finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  SLUICE_CHECK(EVP_DigestFinal_ex(context_.get(), digest.data(), &size) == 1);
  return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + size, ""));
}

}  // namespace sluice

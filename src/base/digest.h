// Computes, through OpenSSL, the cryptographic hashes that publishers give for their files. One
// thread at a time may use a Digest.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

struct evp_md_ctx_st;

namespace sluice {

class Digest {
 public:
  enum class Kind { kSha256, kSha1 };

  explicit Digest(Kind kind = Kind::kSha256);
  void Add(std::span<const std::byte> bytes);
  // Returns the hash of all that was added, in lower-case hexadecimal. Call it only once.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace sluice

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace carrel {

// Computes a hash of bytes that are added in pieces.
class Hash {
 public:
  // `algorithm` is "sha256" or "sha512", or "md5" where a protocol wants that as a checksum.
  explicit Hash(const std::string& algorithm);

  void add(std::string_view bytes);
  // Finishes the hash and returns its raw bytes. Do not call add() afterwards.
  std::string bytes();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// A SHA-256 hash that can be read as an OCI-style digest.
class Sha256 : public Hash {
 public:
  Sha256() : Hash("sha256") {}

  // "sha256:" and the hex digits.
  std::string digest();
};

std::string digest_of(std::string_view bytes);
// SHA-1, as raw bytes. Only for the WebSocket handshake, whose security does not depend on it.
std::string sha1_of(std::string_view bytes);
std::string random_bytes(size_t count);

// An HMAC, as raw bytes.
std::string keyed_hash(std::string_view key, std::string_view bytes,
                       const char* algorithm = "sha256");
// Compares in constant time: the time does not depend on where the two strings differ.
bool same_secret(std::string_view one, std::string_view other);

// seal() and unseal() use AES-256-GCM. The label is authenticated but not stored, so unseal() must
// be given the same one. unseal() returns nullopt for a wrong key, a wrong label or altered bytes.
inline constexpr size_t kSealingKeyBytes = 32;
std::string seal(std::string_view key, std::string_view plain, std::string_view label);
std::optional<std::string> unseal(std::string_view key, std::string_view sealed,
                                  std::string_view label);

std::string to_base64(std::string_view bytes);
// With the alphabet for URLs, and no padding.
std::string to_base64_url(std::string_view bytes);
// Padding is optional, and line breaks are skipped.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace carrel

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace carrel {

class Sha256 {
 public:
  Sha256();
  void add(std::string_view bytes);
  // "sha256:" and the hex digits. Nothing may be added afterwards.
  std::string digest();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string digest_of(std::string_view bytes);
// Raw bytes. Only for the WebSocket handshake, which trusts nothing to it.
std::string sha1_of(std::string_view bytes);
std::string random_bytes(size_t count);

std::string to_base64(std::string_view bytes);
// Padding is optional, and line breaks are skipped.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace carrel

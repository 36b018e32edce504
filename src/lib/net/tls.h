#pragma once

#include <memory>
#include <string>

#include "lib/base/result.h"

struct ssl_ctx_st;

namespace carrel::net {

// An OpenSSL context for TLS 1.2 and later. Copies share the same context.
class Tls {
 public:
  // Both arguments are paths of PEM files. The certificate file may hold a chain.
  static Result<Tls> for_server(const std::string& certificate, const std::string& key);
  // A server context that has no certificate yet.
  static Result<Tls> for_server();
  // Trusts the system's authorities, or those of SSL_CERT_FILE and SSL_CERT_DIR.
  static Result<Tls> for_client();
  // with_shared_key() uses TLS 1.3 with a pre-shared key and no certificate: each side proves that
  // it has the key.
  enum class Side : uint8_t { client, server };
  static Result<Tls> with_shared_key(std::string key, Side side);

  ssl_ctx_st* get() const { return context_.get(); }

 private:
  std::shared_ptr<ssl_ctx_st> context_;
  std::shared_ptr<std::string> shared_key_;
};

// Empties this thread's queue of OpenSSL errors, and returns the first.
std::string take_tls_error();

}  // namespace carrel::net

#pragma once

#include <memory>
#include <string>

#include "base/result.h"

struct ssl_ctx_st;

namespace carrel::net {

// Settings for TLS 1.2 and later.
class Tls {
 public:
  // Both files are PEM. The first may hold a chain.
  static Result<Tls> for_server(const std::string& certificate, const std::string& key);
  // Without a certificate yet.
  static Result<Tls> for_server();
  // Trusts the system's authorities, or those of SSL_CERT_FILE and SSL_CERT_DIR.
  static Result<Tls> for_client();

  ssl_ctx_st* get() const { return context_.get(); }

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

// Empties this thread's queue of OpenSSL errors, and returns the first.
std::string take_tls_error();

}  // namespace carrel::net

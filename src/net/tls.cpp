#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/files.h"
#include "base/text.h"

namespace carrel::net {
namespace {

Result<std::shared_ptr<SSL_CTX>> make_context(const SSL_METHOD* method) {
  std::shared_ptr<SSL_CTX> context(::SSL_CTX_new(method), ::SSL_CTX_free);
  if (!context) return fail(Code::io_error, "cannot set up TLS: " + take_tls_error());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // All that we carry has framing of its own, which shows a cut.
  ::SSL_CTX_set_options(context.get(), SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  return context;
}

}  // namespace

Result<Tls> Tls::for_server(const std::string& certificate, const std::string& key) {
  CARREL_CHECK(read_file(certificate));
  CARREL_CHECK(read_file(key));
  CARREL_TRY(Tls tls, for_server());
  // Or OpenSSL would ask on the terminal.
  ::SSL_CTX_set_default_passwd_cb(tls.get(), [](char*, int, int, void*) { return 0; });
  if (::SSL_CTX_use_certificate_chain_file(tls.get(), certificate.c_str()) != 1) {
    return fail(Code::invalid_request,
                concat("cannot use the certificate ", quote(certificate), ": ", take_tls_error()),
                "give a PEM file with the server's certificate first, and then its chain");
  }
  if (::SSL_CTX_use_PrivateKey_file(tls.get(), key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      ::SSL_CTX_check_private_key(tls.get()) != 1) {
    return fail(Code::invalid_request,
                concat("cannot use the key ", quote(key), ": ", take_tls_error()),
                "give the certificate's own key, as PEM without a passphrase");
  }
  return tls;
}

Result<Tls> Tls::for_server() {
  Tls tls;
  CARREL_TRY(tls.context_, make_context(::TLS_server_method()));
  return tls;
}

Result<Tls> Tls::for_client() {
  Tls tls;
  CARREL_TRY(tls.context_, make_context(::TLS_client_method()));
  ::SSL_CTX_set_default_verify_paths(tls.get());
  ::SSL_CTX_set_verify(tls.get(), SSL_VERIFY_PEER, nullptr);
  return tls;
}

std::string take_tls_error() {
  const char* reason = ::ERR_reason_error_string(::ERR_get_error());
  ::ERR_clear_error();
  return reason != nullptr ? reason : "the connection ended";
}

}  // namespace carrel::net

#include "lib/net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::net {
namespace {

Result<std::shared_ptr<SSL_CTX>> make_context(const SSL_METHOD* method) {
  std::shared_ptr<SSL_CTX> context(::SSL_CTX_new(method), ::SSL_CTX_free);
  if (!context) return fail(Code::io_error, "cannot set up TLS: " + take_tls_error());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // An end without close_notify is safe to accept: every protocol that we carry has its own
  // framing, which reveals truncation.
  ::SSL_CTX_set_options(context.get(), SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  return context;
}

int choose_protocol(SSL* connection, const unsigned char** chosen, unsigned char* chosen_size,
                    const unsigned char* offered, unsigned size, void* /*unused*/) {
  const auto* wanted = static_cast<const std::string*>(SSL_get_app_data(connection));
  // OpenSSL has checked the list, in which each name follows its length.
  for (unsigned at = 0; wanted != nullptr && at < size; at += 1 + offered[at]) {
    if (*wanted != std::string_view(reinterpret_cast<const char*>(offered + at + 1), offered[at]))
      continue;
    *chosen = offered + at + 1;
    *chosen_size = offered[at];
    return SSL_TLSEXT_ERR_OK;
  }
  return SSL_TLSEXT_ERR_NOACK;
}

unsigned give_shared_key(SSL* connection, const char* /*identity*/, unsigned char* place,
                         unsigned room) {
  const auto* key = static_cast<std::string*>(SSL_CTX_get_app_data(::SSL_get_SSL_CTX(connection)));
  return static_cast<unsigned>(key->copy(reinterpret_cast<char*>(place), room));
}

unsigned offer_shared_key(SSL* connection, const char* /*hint*/, char* identity,
                          unsigned identity_room, unsigned char* place, unsigned room) {
  identity[std::string_view("carrel").copy(identity, identity_room)] = '\0';
  return give_shared_key(connection, identity, place, room);
}

}  // namespace

Result<Tls> Tls::for_server(const std::string& certificate, const std::string& key) {
  CARREL_CHECK(read_file(certificate));
  CARREL_CHECK(read_file(key));
  CARREL_TRY(Tls tls, for_server());
  // Without this callback, OpenSSL would ask for a passphrase on the terminal.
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
  ::SSL_CTX_set_alpn_select_cb(tls.get(), choose_protocol, nullptr);
  return tls;
}

Result<Tls> Tls::for_client() {
  Tls tls;
  CARREL_TRY(tls.context_, make_context(::TLS_client_method()));
  ::SSL_CTX_set_default_verify_paths(tls.get());
  ::SSL_CTX_set_verify(tls.get(), SSL_VERIFY_PEER, nullptr);
  return tls;
}

Result<Tls> Tls::with_shared_key(std::string key, Side side) {
  Tls tls;
  CARREL_TRY(tls.context_,
             make_context(side == Side::client ? ::TLS_client_method() : ::TLS_server_method()));
  tls.shared_key_ = std::make_shared<std::string>(std::move(key));
  SSL_CTX_set_app_data(tls.get(), tls.shared_key_.get());
  SSL_CTX_set_min_proto_version(tls.get(), TLS1_3_VERSION);
  // OpenSSL binds a key from these PSK callbacks to SHA-256, so the cipher suite must use that
  // hash.
  ::SSL_CTX_set_ciphersuites(tls.get(), "TLS_AES_128_GCM_SHA256");
  ::SSL_CTX_set_num_tickets(tls.get(), 0);
  if (side == Side::server) ::SSL_CTX_set_psk_server_callback(tls.get(), give_shared_key);
  if (side == Side::client) ::SSL_CTX_set_psk_client_callback(tls.get(), offer_shared_key);
  // The client trusts no authority, so verifying refuses a server that answers with a certificate
  // instead of the shared key.
  if (side == Side::client) ::SSL_CTX_set_verify(tls.get(), SSL_VERIFY_PEER, nullptr);
  return tls;
}

std::string take_tls_error() {
  const char* reason = ::ERR_reason_error_string(::ERR_get_error());
  ::ERR_clear_error();
  return reason != nullptr ? reason : "the connection ended";
}

}  // namespace carrel::net

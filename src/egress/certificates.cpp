#include "egress/certificates.h"

#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "lib/address/ip_address.h"
#include "lib/async/own_thread.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"

namespace carrel {
namespace {

constexpr const char* kAuthoritySecret = ".authority";
constexpr const char* kLocalAuthoritySecret = ".local-authority";
constexpr long kDaySeconds = 86'400;
constexpr size_t kMostIssued = 256;

using Key = std::shared_ptr<EVP_PKEY>;
using Certificate = std::shared_ptr<X509>;
using Buffer = std::unique_ptr<BIO, decltype(&::BIO_free)>;
using Extensions = std::vector<std::pair<int, std::string>>;

std::unexpected<Error> cannot_certify() {
  return fail(Code::io_error, "cannot make a certificate: " + net::take_tls_error(),
              "check the machine's OpenSSL settings");
}

Key new_key() { return {::EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), ::EVP_PKEY_free}; }

// If `issuer` is null, the certificate is self-signed.
Result<Certificate> certify(const Key& key, const std::string& name, long days,
                            const Extensions& extensions, X509* issuer, const Key& issuer_key) {
  Certificate made(::X509_new(), ::X509_free);
  X509* const it = made.get();
  if (it == nullptr || !key) return cannot_certify();
  if (issuer == nullptr) issuer = it;
  uint64_t serial = 0;
  random_bytes(sizeof serial).copy(reinterpret_cast<char*>(&serial), sizeof serial);
  bool good = ::X509_set_version(it, X509_VERSION_3) == 1 &&
              ::ASN1_INTEGER_set_uint64(::X509_get_serialNumber(it), serial) == 1 &&
              ::X509_gmtime_adj(::X509_getm_notBefore(it), -kDaySeconds) != nullptr &&
              ::X509_gmtime_adj(::X509_getm_notAfter(it), days * kDaySeconds) != nullptr &&
              ::X509_set_pubkey(it, key.get()) == 1 &&
              ::X509_NAME_add_entry_by_txt(::X509_get_subject_name(it), "CN", MBSTRING_ASC,
                                           reinterpret_cast<const unsigned char*>(name.c_str()), -1,
                                           -1, 0) == 1 &&
              ::X509_set_issuer_name(it, ::X509_get_subject_name(issuer)) == 1;
  X509V3_CTX context{};
  ::X509V3_set_ctx(&context, issuer, it, nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    X509_EXTENSION* extension = ::X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str());
    good = good && extension != nullptr && ::X509_add_ext(it, extension, -1) == 1;
    ::X509_EXTENSION_free(extension);
  }
  if (!good || ::X509_sign(it, issuer_key.get(), ::EVP_sha256()) == 0) return cannot_certify();
  return made;
}

// Returns the certificate followed by its key, as PEM.
Result<std::string> new_authority(Certificates::Names names) {
  const Key key = new_key();
  Extensions extensions{{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                        {NID_key_usage, "critical,keyCertSign,cRLSign"},
                        {NID_subject_key_identifier, "hash"}};
  if (names == Certificates::Names::under_localhost)
    extensions.emplace_back(
        NID_name_constraints,
        "critical,permitted;DNS:localhost,excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::");
  CARREL_TRY(const Certificate made,
             certify(key, "Carrel " + random_id(), 30L * 365, extensions, nullptr, key));
  const Buffer buffer(::BIO_new(::BIO_s_mem()), ::BIO_free);
  if (!buffer || ::PEM_write_bio_X509(buffer.get(), made.get()) != 1 ||
      ::PEM_write_bio_PrivateKey(buffer.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) !=
          1) {
    return cannot_certify();
  }
  char* text = nullptr;
  const long size = BIO_get_mem_data(buffer.get(), &text);
  return std::string(text, static_cast<size_t>(size));
}

// Clients refuse a wildcard that has only one label after it, so each name gets a certificate.
int choose_local_certificate(SSL* connection, int* /*alert*/, void* certificates) {
  const char* asked = ::SSL_get_servername(connection, TLSEXT_NAMETYPE_host_name);
  const std::string host = lower_case(asked != nullptr ? asked : "");
  if ((host != "localhost" && !host.ends_with(".localhost")) ||
      host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") != std::string::npos)
    return SSL_TLSEXT_ERR_ALERT_FATAL;
  const Result<net::Tls> tls = static_cast<Certificates*>(certificates)->server_for(host);
  return tls && ::SSL_set_SSL_CTX(connection, tls->get()) != nullptr ? SSL_TLSEXT_ERR_OK
                                                                     : SSL_TLSEXT_ERR_ALERT_FATAL;
}

}  // namespace

struct Certificates::Signer {
  Certificate certificate;
  Key key;
  // Every host's certificate uses this key, for as long as the daemon runs.
  Key host_key = new_key();
};

Task<Result<>> Certificates::prepare() {
  const Mutex::Lock lock = co_await preparing_.lock();
  if (signer_) co_return Result<>();
  const char* secret = names_ == Names::any ? kAuthoritySecret : kLocalAuthoritySecret;
  std::string pem = secrets_.find_own(secret).value_or("");
  if (pem.empty()) {
    CARREL_CO_TRY(pem, new_authority(names_));
    CARREL_CO_CHECK(co_await secrets_.keep(secret, pem));
  }
  if (names_ == Names::any) {
    const auto job = [] { return net::Tls::for_client(); };
    CARREL_CO_TRY(client_, co_await on_own_thread(&loop_, job));
    // A TLS stream that ends without close_notify must not look complete: the program in the
    // sandbox judges whether it was truncated.
    ::SSL_CTX_clear_options(client_.get(), SSL_OP_IGNORE_UNEXPECTED_EOF);
  } else {
    CARREL_CO_TRY(local_server_, net::Tls::for_server());
    SSL_CTX_set_tlsext_servername_callback(local_server_.get(), choose_local_certificate);
    SSL_CTX_set_tlsext_servername_arg(local_server_.get(), this);
  }
  const Buffer buffer(::BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), ::BIO_free);
  auto signer = std::make_shared<Signer>();
  signer->certificate.reset(::PEM_read_bio_X509(buffer.get(), nullptr, nullptr, nullptr),
                            ::X509_free);
  signer->key.reset(::PEM_read_bio_PrivateKey(buffer.get(), nullptr, nullptr, nullptr),
                    ::EVP_PKEY_free);
  if (!signer->certificate || !signer->key) co_return cannot_certify();
  authority_ = pem.substr(0, pem.rfind("-----BEGIN"));
  signer_ = std::move(signer);
  co_return Result<>();
}

Result<net::Tls> Certificates::server_for(const std::string& host) {
  const auto known = issued_.find(host);
  if (known != issued_.end() && unix_milliseconds() - known->second.time_ms < 1000 * kDaySeconds)
    return known->second.tls;
  const Extensions extensions{
      {NID_subject_alt_name, concat(IpAddress::parse(host) ? "IP:" : "DNS:", host)},
      {NID_basic_constraints, "critical,CA:FALSE"},
      {NID_key_usage, "critical,digitalSignature"},
      {NID_ext_key_usage, "serverAuth"},
      {NID_authority_key_identifier, "keyid"}};
  CARREL_TRY(const Certificate made, certify(signer_->host_key, host.substr(0, 64), 30, extensions,
                                             signer_->certificate.get(), signer_->key));
  CARREL_TRY(net::Tls tls, net::Tls::for_server());
  if (::SSL_CTX_use_certificate(tls.get(), made.get()) != 1 ||
      ::SSL_CTX_use_PrivateKey(tls.get(), signer_->host_key.get()) != 1)
    return cannot_certify();
  if (issued_.size() >= kMostIssued) issued_.clear();
  issued_[host] = {tls, unix_milliseconds()};
  return tls;
}

}  // namespace carrel

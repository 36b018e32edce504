#include "lib/crypto/signing.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <array>
#include <memory>
#include "lib/base/text.h"

namespace carrel {

namespace {

constexpr std::string_view kKeyKind = "ed25519:";

using KeyHandle = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using SigningContext = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;
using Memory = std::unique_ptr<BIO, decltype(&BIO_free)>;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

template <size_t size>
std::string hex_of(const std::array<unsigned char, size>& bytes) {
  return to_hex({reinterpret_cast<const char*>(bytes.data()), size});
}

}  // namespace

Result<std::string> new_signing_key() {
  const KeyHandle key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"), EVP_PKEY_free);
  const Memory text(BIO_new(BIO_s_mem()), BIO_free);
  if (!key ||
      PEM_write_bio_PrivateKey(text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) != 1)
    return fail(Code::io_error, "OpenSSL could not make an Ed25519 key", "check its configuration");
  char* start = nullptr;
  const long size = BIO_get_mem_data(text.get(), &start);
  return std::string(start, static_cast<size_t>(size));
}

Result<Signature> sign(std::string_view private_key, std::string_view message) {
  const Memory text(BIO_new_mem_buf(private_key.data(), static_cast<int>(private_key.size())),
                    BIO_free);
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  const KeyHandle key(PEM_read_bio_PrivateKey(text.get(), nullptr, no_passphrase, nullptr),
                      EVP_PKEY_free);
  const SigningContext context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::array<unsigned char, 32> public_key{};
  std::array<unsigned char, 64> value{};
  size_t key_size = public_key.size();
  size_t value_size = value.size();
  if (key && EVP_PKEY_get_id(key.get()) == EVP_PKEY_ED25519 &&
      EVP_PKEY_get_raw_public_key(key.get(), public_key.data(), &key_size) == 1 &&
      EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
      EVP_DigestSign(context.get(), value.data(), &value_size, bytes_of(message), message.size()) ==
          1)
    return Signature{concat(kKeyKind, hex_of(public_key)), hex_of(value)};
  ERR_clear_error();
  return fail(Code::invalid_request,
              "the key is not an Ed25519 private key in PEM, without a passphrase",
              "make one with: openssl genpkey -algorithm ed25519 -out key.pem");
}

bool verifies(const Signature& signature, std::string_view message) {
  if (!signature.key.starts_with(kKeyKind)) return false;
  const std::string public_key = from_hex(signature.key.substr(kKeyKind.size())).value_or("");
  const std::string value = from_hex(signature.value).value_or("");
  const KeyHandle key(EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, bytes_of(public_key),
                                                  public_key.size()),
                      EVP_PKEY_free);
  const SigningContext context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  const bool good =
      key && EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
      EVP_DigestVerify(context.get(), bytes_of(value), value.size(), bytes_of(message),
                       message.size()) == 1;
  ERR_clear_error();
  return good;
}

}  // namespace carrel

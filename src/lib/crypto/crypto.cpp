#include "lib/crypto/crypto.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <stdexcept>

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <algorithm>
#include "lib/base/text.h"

namespace carrel {
namespace {

// Throws if an OpenSSL call failed. The calls checked here fail only if OpenSSL itself is broken,
// and then no digest or secret may be produced.
void insist(int status) {
  if (status != 1) throw std::runtime_error("OpenSSL failed");
}

const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
unsigned char* writable(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

constexpr size_t kNonceBytes = 12;
constexpr int kTagBytes = 16;

// When sealing, writes the authentication tag to `tag`. Otherwise checks `tag`, and returns nullopt
// if it is wrong.
std::optional<std::string> run_cipher(bool sealing, std::string_view key, std::string_view nonce,
                                      std::string_view input, std::string_view label,
                                      std::string& tag) {
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context(EVP_CIPHER_CTX_new(),
                                                                           EVP_CIPHER_CTX_free);
  insist(key.size() == kSealingKeyBytes ? 1 : 0);
  insist(EVP_CipherInit_ex(context.get(), EVP_aes_256_gcm(), nullptr, raw(key), raw(nonce),
                           sealing ? 1 : 0));
  std::string output(input.size(), '\0');
  int count = 0;
  insist(
      EVP_CipherUpdate(context.get(), nullptr, &count, raw(label), static_cast<int>(label.size())));
  insist(EVP_CipherUpdate(context.get(), writable(output), &count, raw(input),
                          static_cast<int>(input.size())));
  if (!sealing)
    insist(EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_GCM_SET_TAG, kTagBytes, tag.data()));
  if (EVP_CipherFinal_ex(context.get(), writable(output) + output.size(), &count) != 1)
    return std::nullopt;
  if (sealing)
    insist(EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_GCM_GET_TAG, kTagBytes, tag.data()));
  return output;
}

}  // namespace

Hash::Hash(const std::string& algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  insist(EVP_DigestInit_ex(context_.get(),
                           algorithm == "sha512" ? EVP_sha512()
                           : algorithm == "md5"  ? EVP_md5()
                                                 : EVP_sha256(),
                           nullptr));
}

void Hash::add(std::string_view bytes) {
  insist(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
}

std::string Hash::bytes() {
  std::string sum(EVP_MAX_MD_SIZE, '\0');
  unsigned size = 0;
  insist(EVP_DigestFinal_ex(context_.get(), writable(sum), &size));
  sum.resize(size);
  return sum;
}

std::string Sha256::digest() { return "sha256:" + to_hex(bytes()); }

std::string digest_of(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes);
  return hash.digest();
}

std::string sha1_of(std::string_view bytes) {
  std::string sum(20, '\0');
  insist(EVP_Digest(bytes.data(), bytes.size(), writable(sum), nullptr, EVP_sha1(), nullptr));
  return sum;
}

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  insist(RAND_bytes(writable(bytes), static_cast<int>(count)));
  return bytes;
}

std::string seal(std::string_view key, std::string_view plain, std::string_view label) {
  const std::string nonce = random_bytes(kNonceBytes);
  std::string tag(kTagBytes, '\0');
  const std::string hidden = run_cipher(true, key, nonce, plain, label, tag).value();
  return nonce + tag + hidden;
}

std::optional<std::string> unseal(std::string_view key, std::string_view sealed,
                                  std::string_view label) {
  if (key.size() != kSealingKeyBytes || sealed.size() < kNonceBytes + kTagBytes)
    return std::nullopt;
  std::string tag(sealed.substr(kNonceBytes, kTagBytes));
  return run_cipher(false, key, sealed.substr(0, kNonceBytes),
                    sealed.substr(kNonceBytes + kTagBytes), label, tag);
}

std::string to_base64(std::string_view bytes) {
  std::string text(((bytes.size() + 2) / 3 * 4) + 1, '\0');
  text.resize(EVP_EncodeBlock(writable(text), raw(bytes), static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string letters(text);
  std::erase_if(letters, [](char letter) { return letter == '\n' || letter == '\r'; });
  for (int pad = 0; pad < 2 && letters.ends_with('='); ++pad) letters.pop_back();
  // Reject these characters here, because OpenSSL would accept them where they do not belong.
  if (letters.size() % 4 == 1 || letters.find_first_of("=- \t") != std::string::npos)
    return std::nullopt;
  const size_t size = letters.size() * 3 / 4;
  letters.append((4 - (letters.size() % 4)) % 4, '=');
  std::string bytes(letters.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(writable(bytes), raw(letters), static_cast<int>(letters.size())) < 0)
    return std::nullopt;
  bytes.resize(size);
  return bytes;
}

std::string to_base64_url(std::string_view bytes) {
  std::string text = to_base64(bytes);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

std::string keyed_hash(std::string_view key, std::string_view bytes, const char* algorithm) {
  const EVP_MD* kind = ::EVP_get_digestbyname(algorithm);
  std::string hash(static_cast<size_t>(::EVP_MD_get_size(kind)), '\0');
  if (HMAC(kind, key.data(), static_cast<int>(key.size()), raw(bytes), bytes.size(), writable(hash),
           nullptr) == nullptr)
    throw std::runtime_error("OpenSSL could not compute an HMAC");
  return hash;
}

bool same_secret(std::string_view one, std::string_view other) {
  return one.size() == other.size() && CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

}  // namespace carrel

#include "crypto/crypto.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <array>
#include <stdexcept>

#include "base/text.h"

namespace carrel {
namespace {

// These calls fail only if OpenSSL itself is broken, and no digest or secret may come of that.
void insist(int status) {
  if (status != 1) throw std::runtime_error("OpenSSL failed");
}

const unsigned char* raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
unsigned char* writable(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  insist(EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr));
}

void Sha256::add(std::string_view bytes) {
  insist(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
}

std::string Sha256::digest() {
  std::string sum(32, '\0');
  insist(EVP_DigestFinal_ex(context_.get(), writable(sum), nullptr));
  return "sha256:" + to_hex(sum);
}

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

std::string to_base64(std::string_view bytes) {
  std::string text(((bytes.size() + 2) / 3 * 4) + 1, '\0');
  text.resize(EVP_EncodeBlock(writable(text), raw(bytes), static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string letters(text);
  std::erase_if(letters, [](char letter) { return letter == '\n' || letter == '\r'; });
  for (int pad = 0; pad < 2 && letters.ends_with('='); ++pad) letters.pop_back();
  // OpenSSL would take these in places where they do not belong.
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

}  // namespace carrel

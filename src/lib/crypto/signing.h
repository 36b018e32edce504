#pragma once

#include "lib/base/result.h"

namespace carrel {

// Ed25519. A public key is "ed25519:" and 64 hex digits, and a signature is 128 hex digits.
struct Signature {
  std::string key;
  std::string value;
};

// Returns a private key as PEM, in the format of `openssl genpkey -algorithm ed25519`.
Result<std::string> new_signing_key();
Result<Signature> sign(std::string_view private_key, std::string_view message);
bool verifies(const Signature& signature, std::string_view message);

}  // namespace carrel

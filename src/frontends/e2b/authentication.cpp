#include "frontends/e2b/authentication.h"
#include "frontends/e2b/key_spelling.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"

namespace carrel::frontends::e2b {
namespace {

using AccessToken = Sandboxes::AccessToken;

Result<Booked> require_booked(const Request& r) {
  auto booked = is_booking_id(r.id) ? r.sandboxes.find(r.id) : std::nullopt;
  if (booked) return std::move(*booked);
  return not_running(concat("there is no sandbox ", quote(r.id)),
                     "it may have been killed, or have reached its timeout");
}

Result<> admit_as(Request& r, const std::string& token) {
  CARREL_TRY(r.exchange.authority, r.services().tokens.authority_of(token));
  return {};
}

}  // namespace

Result<> admit_by_key(Request& r) {
  const std::string_view key = r.exchange.head().header("x-api-key");
  if (key.empty()) {
    return fail(Code::unauthenticated, "the request has no X-API-Key",
                "set E2B_API_KEY; `carrel e2b env` makes a key");
  }
  CARREL_TRY(r.exchange.authority, r.services().tokens.authenticate(as_token(key)));
  return require_shell(*r.who());
}

Result<> admit_by_access_token(Request& r) {
  const std::string_view access_token = r.exchange.head().header("x-access-token");
  if (r.id.empty()) {
    return fail(Code::unauthenticated, "the request names no sandbox",
                "send the headers E2b-Sandbox-Id and X-Access-Token, as the SDKs do");
  }
  CARREL_CHECK(require_booked(r));
  if (const auto holder = r.sandboxes.holder_of(r.id, access_token, AccessToken::commands))
    return admit_as(r, *holder);
  return fail(Code::unauthenticated, "the access token is missing, or is not for this sandbox",
              "get one with Sandbox.connect");
}

bool is_signature(std::string_view text) {
  constexpr size_t kDigestInBase64 = 43;
  return text.starts_with("v1_") && text.size() == 3 + kDigestInBase64;
}

Result<> admit_by_signature(Request& r) {
  const std::string signature = r.query.text("signature");
  const auto expiry = r.query.optional_text("signature_expiration");
  const std::string before = concat(
      r.query.text("path"),
      r.exchange.head().method == "POST" ? ":write:" : ":read:", r.query.text("username"), ":");
  const auto signer_in = [&](const Booked& booked) -> const std::string* {
    for (const auto& [token, loss] : booked.booking->holders) {
      Sha256 hash;
      hash.add(concat(before,
                      r.sandboxes.access_token_for(booked.key.id, token, AccessToken::commands),
                      expiry ? ":" + *expiry : ""));
      const std::string padded = to_base64(hash.bytes());
      if (same_secret(signature, "v1_" + padded.substr(0, padded.find('=')))) return &token;
    }
    return nullptr;
  };
  for (const auto* known : {&r.sandboxes.all(), &r.sandboxes.surveyed()}) {
    if (!is_signature(signature)) break;
    const auto [first, last] =
        r.id.empty() ? std::pair(known->begin(), known->end()) : known->equal_range(r.id);
    for (const auto& [id, booked] : std::ranges::subrange(first, last)) {
      const std::string* token = is_booking_id(id) ? signer_in(booked) : nullptr;
      if (token == nullptr) continue;
      if (expiry &&
          parse_unsigned(*expiry).value_or(0) < static_cast<uint64_t>(unix_milliseconds() / 1000))
        return fail(Code::unauthenticated, "signature is already expired");
      r.id = id;
      r.is_third_party = true;
      return admit_as(r, *token);
    }
  }
  return fail(Code::unauthenticated,
              signature.empty() ? "missing signature query parameter" : "invalid signature");
}

Result<> admit_to_port(Request& r) {
  CARREL_TRY(const Booked booked, require_booked(r));
  r.is_third_party = true;
  if (booked.booking->has_public_ports) {
    for (const auto& [token, loss] : booked.booking->holders) {
      if (admit_as(r, token)) return {};
    }
    return fail(Code::forbidden, "every key that has used this sandbox has expired or was revoked",
                "connect to it with another");
  }
  const auto holder = r.sandboxes.holder_of(
      r.id, r.exchange.head().header("e2b-traffic-access-token"), AccessToken::ports);
  if (holder && admit_as(r, *holder)) return {};
  return fail(Code::forbidden, "this sandbox's ports are not public",
              "send its trafficAccessToken in the header e2b-traffic-access-token");
}

}  // namespace carrel::frontends::e2b

#include "services/tokens/tokens.h"

#include "lib/async/log.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"

namespace carrel {
namespace {

constexpr size_t kIdBytes = kTokenIdDigits / 2;
constexpr size_t kSecretBytes = 24;
// Prefixes the stored hash of a sign-in code, so that the code cannot authenticate as a token.
constexpr std::string_view kCodeMark = "code:";
constexpr uint64_t kCodeLifetimeMs = 120'000;
constexpr uint64_t kSessionLifetimeMs = 12ULL * 3600 * 1000;
constexpr uint64_t kLongestLifetimeMs = 3650ULL * 24 * 3600 * 1000;
constexpr size_t kLongestLabel = 200;

Result<> check_label(std::string_view label) {
  if (label.size() <= kLongestLabel && is_utf8(label) && !has_control_character(label)) return {};
  return fail(Code::invalid_request, concat(quote(label), " cannot be a token's label"),
              concat("use up to ", kLongestLabel, " bytes of UTF-8, without control characters"));
}

Result<> check_active(const LabelledToken* token) {
  const TokenState state =
      token != nullptr ? token_state(*token, unix_milliseconds()) : TokenState::revoked;
  if (state == TokenState::active) return {};
  const std::string_view known = state == TokenState::expired ? "has expired" : "was revoked";
  return fail(Code::unauthenticated,
              concat("the token ", token != nullptr ? known : "is not one of this server's"),
              "make another on the server with `carrel token create`");
}

}  // namespace

Task<Result<>> Tokens::reload(std::string id) {
  CARREL_CO_TRY(const std::vector<LabelledToken> stored, co_await queries_.load_tokens(id));
  id.empty() ? tokens_.clear() : void(tokens_.erase(id));
  for (const LabelledToken& token : stored) tokens_[token.id] = token;
  if (when_revoked_) when_revoked_();
  co_return Result<>();
}

const LabelledToken* Tokens::find_by_secret(std::string_view secret) const {
  if (!secret.starts_with(kTokenPrefix)) return nullptr;
  const auto found = tokens_.find(std::string(secret.substr(kTokenPrefix.size(), 2 * kIdBytes)));
  // The secret is random, so a fast hash is enough. The comparison's timing can reveal only part of
  // the hash.
  return found != tokens_.end() && found->second.hash == digest_of(secret) ? &found->second
                                                                           : nullptr;
}

Result<Authority> Tokens::authenticate(std::string_view secret) const {
  const LabelledToken* token = find_by_secret(secret);
  CARREL_CHECK(check_active(token));
  return Authority{token->scope, token->id};
}

Result<Authority> Tokens::authority_of(const std::string& id) const {
  CARREL_CHECK(check_active(find(id)));
  return Authority{find(id)->scope, id};
}

const LabelledToken* Tokens::find(const std::string& id) const {
  const auto found = tokens_.find(id);
  return found != tokens_.end() ? &found->second : nullptr;
}

Result<> Tokens::recheck(const Authority& who) const {
  return who.token.empty() ? Result<>() : check_active(find(who.token));
}

Task<Result<NewToken>> Tokens::make(Scope scope, uint64_t lifetime_ms, std::string_view hash_prefix,
                                    std::string label) {
  NewToken made;
  LabelledToken& token = made.stored;
  token.id = to_hex(random_bytes(kIdBytes));
  made.secret = concat(hash_prefix.empty() ? kTokenPrefix : "", token.id, "_",
                       to_hex(random_bytes(kSecretBytes)));
  token.hash = concat(hash_prefix, digest_of(made.secret));
  token.scope = std::move(scope);
  token.label = std::move(label);
  token.created_ms = unix_milliseconds();
  if (lifetime_ms > 0) token.expires_ms = token.created_ms + static_cast<int64_t>(lifetime_ms);
  CARREL_CO_CHECK(co_await queries_.save_token(token));
  tokens_[token.id] = token;
  co_return made;
}

Task<Result<NewToken>> Tokens::invite(const Authority* who, Scope scope) {
  CARREL_CO_CHECK(require_admin(*who, "make a link to the console"));
  CARREL_CO_CHECK(check_scope(scope));
  co_return co_await make(std::move(scope), kCodeLifetimeMs, kCodeMark);
}

Task<Result<NewToken>> Tokens::redeem(std::string code) {
  const auto refusal =
      fail(Code::unauthenticated, "the link has been used, has expired, or is not this server's",
           "run `carrel console` for another");
  const LabelledToken* found = find(code.substr(0, 2 * kIdBytes));
  if (!check_active(found) || found->hash != concat(kCodeMark, digest_of(code))) co_return refusal;
  const LabelledToken invitation = tokens_.extract(found->id).mapped();
  const std::vector<std::string> ids{invitation.id};
  CARREL_CO_TRY(const size_t deleted, co_await queries_.delete_tokens(ids));
  if (deleted == 0) co_return refusal;
  CARREL_CO_TRY(NewToken made, co_await make(invitation.scope, kSessionLifetimeMs, ""));
  log_info("signed in to the console", Details()
                                           .add("id", made.stored.id)
                                           .add("tenant", invitation.scope.tenant)
                                           .add("admin", invitation.scope.admin));
  co_return made;
}

Result<LabelledToken> Tokens::own(const Authority& who) const {
  if (const LabelledToken* token = find(who.token)) return *token;
  return fail(Code::invalid_request, "this is for a caller with a token",
              "make one with `carrel token create`");
}

Result<std::string> Tokens::sign(const std::string& id, std::string_view bytes) const {
  CARREL_CHECK(check_active(find(id)));
  return keyed_hash(find(id)->hash, bytes);
}

Task<Result<NewToken>> Tokens::create(const Authority* who, Scope scope, uint64_t lifetime_ms,
                                      std::string label) {
  CARREL_CO_CHECK(require_admin(*who, "make tokens"));
  CARREL_CO_CHECK(check_scope(scope));
  CARREL_CO_CHECK(check_label(label));
  if (lifetime_ms > kLongestLifetimeMs) {
    co_return fail(Code::invalid_request, "a token cannot expire after more than 3650 days",
                   "leave the time out for one that never does");
  }
  CARREL_CO_TRY(NewToken made, co_await make(std::move(scope), lifetime_ms, "", std::move(label)));
  const LabelledToken& token = made.stored;
  log_info("made a token", Details()
                               .add("id", token.id)
                               .add("tenant", token.scope.tenant)
                               .add("admin", token.scope.admin)
                               .add("by", caller_name(*who)));
  co_return made;
}

Result<std::vector<LabelledToken>> Tokens::list(const Authority& who) const {
  CARREL_CHECK(require_admin(who, "list tokens"));
  std::vector<LabelledToken> all;
  all.reserve(tokens_.size());
  for (const auto& [id, token] : tokens_) {
    if (!token.hash.starts_with(kCodeMark)) all.push_back(token);
  }
  return all;
}

Task<Result<LabelledToken>> Tokens::revoke(const Authority* who, std::string id) {
  if (id != who->token) CARREL_CO_CHECK(require_admin(*who, "revoke tokens"));
  if (const LabelledToken* shown = find_by_secret(id)) id = shown->id;
  const auto found = tokens_.find(id);
  // The id is not quoted, in case it is a mistyped secret.
  if (found == tokens_.end())
    co_return fail(Code::not_found, "there is no such token", "`carrel token ls` lists their ids");
  if (found->second.revoked_ms == 0) found->second.revoked_ms = unix_milliseconds();
  const LabelledToken token = found->second;
  // The token is revoked in memory first, so that the revocation holds even on a full disk.
  if (when_revoked_) when_revoked_();
  log_info("revoked a token", Details().add("id", id).add("by", caller_name(*who)));
  co_await queries_.make_room();
  const Result<> saved = co_await queries_.save_token(token);
  if (!saved) {
    co_return fail(saved.error().code,
                   "the token is revoked only until the daemon stops: " + saved.error().message,
                   "mend that, and revoke it again");
  }
  co_return token;
}

Task<Result<size_t>> Tokens::collect() {
  std::vector<std::string> dead;
  for (const auto& [id, token] : tokens_) {
    if (!check_active(&token)) dead.push_back(id);
  }
  CARREL_CO_CHECK(co_await queries_.delete_tokens(dead));
  for (const std::string& id : dead) tokens_.erase(id);
  co_return dead.size();
}

}  // namespace carrel

#include "access/tokens.h"

#include "base/text.h"
#include "crypto/crypto.h"
#include "loop/log.h"

namespace carrel {
namespace {

// A token is "carrel_ID_SECRET". The prefix lets scanners find one that has leaked.
constexpr std::string_view kPrefix = "carrel_";
constexpr std::string_view kE2bPrefix = "e2b_";
constexpr size_t kIdBytes = 8;
constexpr size_t kSecretBytes = 24;
constexpr uint64_t kLongestLifetimeMs = 3650ULL * 24 * 3600 * 1000;

std::string caller_name(const Authority& who) { return who.token.empty() ? "owner" : who.token; }

Result<> check_active(const Token* token) {
  const TokenState state =
      token != nullptr ? token_state(*token, unix_milliseconds()) : TokenState::revoked;
  if (state == TokenState::active) return {};
  const std::string_view known = state == TokenState::expired ? "has expired" : "was revoked";
  return fail(Code::unauthenticated,
              concat("the token ", token != nullptr ? known : "is not one of this server's"),
              "make another on the server with `carrel token create`");
}

}  // namespace

std::string e2b_spelling(std::string_view secret) {
  secret.remove_prefix(kPrefix.size());
  return concat(kE2bPrefix, secret.substr(0, 2 * kIdBytes), secret.substr((2 * kIdBytes) + 1));
}

Task<Result<>> Tokens::open() {
  CARREL_CO_TRY(const std::vector<Token> stored, co_await store_.load_tokens());
  for (const Token& token : stored) tokens_[token.id] = token;
  co_return Result<>();
}

const Token* Tokens::find_by_secret(std::string_view secret) const {
  if (secret.starts_with(kE2bPrefix) && secret.size() > kE2bPrefix.size() + (2 * kIdBytes)) {
    secret.remove_prefix(kE2bPrefix.size());
    return find_by_secret(
        concat(kPrefix, secret.substr(0, 2 * kIdBytes), "_", secret.substr(2 * kIdBytes)));
  }
  if (!secret.starts_with(kPrefix)) return nullptr;
  const auto found = tokens_.find(std::string(secret.substr(kPrefix.size(), 2 * kIdBytes)));
  // The secret is random, so a quick hash is enough, and the time that this takes reveals only
  // something of the hash.
  return found != tokens_.end() && found->second.hash == digest_of(secret) ? &found->second
                                                                           : nullptr;
}

Result<Authority> Tokens::authenticate(std::string_view secret) const {
  const Token* token = find_by_secret(secret);
  CARREL_CHECK(check_active(token));
  return Authority{token->scope, token->id};
}

Result<Authority> Tokens::authority_of(const std::string& id) const {
  CARREL_CHECK(check_active(find(id)));
  return Authority{find(id)->scope, id};
}

const Token* Tokens::find(const std::string& id) const {
  const auto found = tokens_.find(id);
  return found != tokens_.end() ? &found->second : nullptr;
}

Result<> Tokens::recheck(const Authority& who) const {
  return who.token.empty() ? Result<>() : check_active(find(who.token));
}

Task<Result<NewToken>> Tokens::create(const Authority* who, Scope scope, uint64_t lifetime_ms) {
  CARREL_CO_CHECK(require_admin(*who, "make tokens"));
  CARREL_CO_CHECK(check_scope(scope));
  if (lifetime_ms > kLongestLifetimeMs) {
    co_return fail(Code::invalid_request, "a token cannot expire after more than 3650 days",
                   "leave the time out for one that never does");
  }
  NewToken made;
  Token& token = made.stored;
  token.id = to_hex(random_bytes(kIdBytes));
  made.secret = concat(kPrefix, token.id, "_", to_hex(random_bytes(kSecretBytes)));
  token.hash = digest_of(made.secret);
  token.scope = std::move(scope);
  token.created_ms = unix_milliseconds();
  if (lifetime_ms > 0) token.expires_ms = token.created_ms + static_cast<int64_t>(lifetime_ms);
  CARREL_CO_CHECK(co_await store_.save_token(token));
  tokens_[token.id] = token;
  log_info("made a token", Details()
                               .add("id", token.id)
                               .add("tenant", token.scope.tenant)
                               .add("admin", token.scope.admin)
                               .add("by", caller_name(*who)));
  co_return made;
}

Result<std::vector<Token>> Tokens::list(const Authority& who) const {
  CARREL_CHECK(require_admin(who, "list tokens"));
  std::vector<Token> all;
  all.reserve(tokens_.size());
  for (const auto& [id, token] : tokens_) all.push_back(token);
  return all;
}

Task<Result<Token>> Tokens::revoke(const Authority* who, std::string id) {
  CARREL_CO_CHECK(require_admin(*who, "revoke tokens"));
  if (const Token* shown = find_by_secret(id)) id = shown->id;
  const auto found = tokens_.find(id);
  // The id is not quoted, in case it is a mistyped secret.
  if (found == tokens_.end())
    co_return fail(Code::not_found, "there is no such token", "`carrel token ls` lists their ids");
  if (found->second.revoked_ms == 0) found->second.revoked_ms = unix_milliseconds();
  const Token token = found->second;
  // In memory first, so that it holds even on a full disk.
  if (when_revoked_) when_revoked_();
  log_info("revoked a token", Details().add("id", id).add("by", caller_name(*who)));
  const Result<> saved = co_await store_.save_token(token);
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
  CARREL_CO_CHECK(co_await store_.delete_tokens(dead));
  for (const std::string& id : dead) tokens_.erase(id);
  co_return dead.size();
}

}  // namespace carrel

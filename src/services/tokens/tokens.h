#pragma once

#include <map>

#include "services/tokens/token_queries.h"

namespace carrel {

struct NewToken {
  LabelledToken stored;
  // The secret is not stored, so this is the only chance to see it.
  std::string secret;
};

// A token is "carrel_ID_SECRET". The prefix lets scanners find one that has leaked.
inline constexpr std::string_view kTokenPrefix = "carrel_";

// The tokens that callers over TCP must present. All are kept in memory, so that an unauthenticated
// caller cannot cause database queries.
class Tokens {
 public:
  explicit Tokens(db::Executor& database) : queries_(database) {}

  Task<Result<>> open() { return reload(""); }
  // Call this after another node has changed the token `id`. An empty `id` reloads every token.
  Task<Result<>> reload(std::string id);

  Result<Authority> authenticate(std::string_view secret) const;
  // For a caller who has proved in another way that the token with this id is theirs.
  Result<Authority> authority_of(const std::string& id) const;
  // Fails if the token behind `who` is no longer active. Long-running work calls this.
  Result<> recheck(const Authority& who) const;
  // `action` runs after each revocation.
  void when_revoked(std::function<void()> action) { when_revoked_ = std::move(action); }

  // A token with a lifetime of zero never expires.
  Task<Result<NewToken>> create(const Authority* who, Scope scope, uint64_t lifetime_ms,
                                std::string label);
  // Makes a sign-in code, which redeem() exchanges once, within minutes, for a token with `scope`.
  // The code itself is not a token.
  Task<Result<NewToken>> invite(const Authority* who, Scope scope);
  Task<Result<NewToken>> redeem(std::string code);
  // Returns the caller's own token. The owner of the local socket has none.
  Result<LabelledToken> own(const Authority& who) const;
  // Proof that the server has vouched for `bytes` on behalf of that token.
  Result<std::string> sign(const std::string& id, std::string_view bytes) const;
  // Sorted by id.
  Result<std::vector<LabelledToken>> list(const Authority& who) const;
  // Takes the id, or the token itself.
  Task<Result<LabelledToken>> revoke(const Authority* who, std::string id);
  // Deletes the tokens that have expired or were revoked, and returns how many.
  Task<Result<size_t>> collect();

 private:
  Task<Result<NewToken>> make(Scope scope, uint64_t lifetime_ms, std::string_view hash_prefix,
                              std::string label = {});
  const LabelledToken* find(const std::string& id) const;
  const LabelledToken* find_by_secret(std::string_view secret) const;

  db::TokenQueries queries_;
  std::map<std::string, LabelledToken> tokens_;
  std::function<void()> when_revoked_;
};

}  // namespace carrel

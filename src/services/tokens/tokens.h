#pragma once

#include <map>

#include "services/tokens/token_queries.h"

namespace carrel {

struct NewToken {
  Token stored;
  // Known only at this moment.
  std::string secret;
};

// A token is "carrel_ID_SECRET". The prefix lets scanners find one that has leaked.
inline constexpr std::string_view kTokenPrefix = "carrel_";

// The tokens that callers over TCP must show. All are kept in memory, so that a caller without one
// cannot make the database work.
class Tokens {
 public:
  explicit Tokens(db::Executor& database) : queries_(database) {}

  Task<Result<>> open() { return reload(""); }
  // After another node has changed that one, or with no id, any.
  Task<Result<>> reload(std::string id);

  Result<Authority> authenticate(std::string_view secret) const;
  // For a caller who has proved in another way that the token with this id is theirs.
  Result<Authority> authority_of(const std::string& id) const;
  // Whether the token behind an authority still holds. For work that lasts.
  Result<> recheck(const Authority& who) const;
  // `action` runs after each revocation.
  void when_revoked(std::function<void()> action) { when_revoked_ = std::move(action); }

  // With a lifetime of zero, it never expires.
  Task<Result<NewToken>> create(const Authority* who, Scope scope, uint64_t lifetime_ms);
  // A code that redeem() takes once, within minutes, for a token with that scope. It is no token.
  Task<Result<NewToken>> invite(const Authority* who, Scope scope);
  Task<Result<NewToken>> redeem(std::string code);
  // The caller's own. The owner of the local socket has none.
  Result<Token> own(const Authority& who) const;
  // Proof that the server has vouched for `bytes` on behalf of that token.
  Result<std::string> sign(const std::string& id, std::string_view bytes) const;
  // In the order of their ids.
  Result<std::vector<Token>> list(const Authority& who) const;
  // Takes the id, or the token itself.
  Task<Result<Token>> revoke(const Authority* who, std::string id);
  // Forgets those that have expired or were revoked, and returns how many.
  Task<Result<size_t>> collect();

 private:
  Task<Result<NewToken>> make(Scope scope, uint64_t lifetime_ms, std::string_view hash_prefix);
  const Token* find(const std::string& id) const;
  const Token* find_by_secret(std::string_view secret) const;

  db::TokenQueries queries_;
  std::map<std::string, Token> tokens_;
  std::function<void()> when_revoked_;
};

}  // namespace carrel

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/fields.h"
#include "lib/base/result.h"

// Who may do what. An Authority comes from a token's stored row or from the owner's socket, and
// never from a request's arguments.
namespace carrel {

inline constexpr std::string_view kDefaultTenant = "default";
inline constexpr std::string_view kShellGrant = "shell";
inline constexpr std::string_view kBundleStoreGrant = "bundle_store";

struct Scope {
  std::string tenant{kDefaultTenant};
  bool admin = false;
  // Globs. With none: every environment for the default tenant, and `default` for any other.
  std::vector<std::string> environments;
  std::optional<std::string> conversation;
  // Globs. With none, nothing is narrowed.
  std::vector<std::string> grants;
  CARREL_FIELDS(tenant, admin, environments, conversation, grants)
};

struct Authority {
  Scope scope;
  // The token's id; empty for the owner of the local socket.
  std::string token;
};

Authority owner_authority();

// What is stored about a token. Its secret is not.
struct Token {
  std::string id;
  std::string hash;
  Scope scope;
  int64_t created_ms = 0;
  // Zero for never.
  int64_t expires_ms = 0;
  int64_t revoked_ms = 0;
};

inline constexpr size_t kTokenIdDigits = 16;

// For trails and logs.
inline std::string caller_name(const Authority& who) {
  return who.token.empty() ? "owner" : who.token;
}

enum class TokenState : uint8_t { active, expired, revoked };
TokenState token_state(const Token& token, int64_t now_ms);
std::string_view token_state_name(TokenState state);

Result<> check_tenant(std::string_view name);
Result<> check_scope(const Scope& scope);

// `action` completes "only an admin may".
Result<> require_admin(const Authority& who, std::string_view action);
// No conversation stands for a sandbox that is thrown away.
Result<> require_conversation(const Authority& who, const std::optional<std::string>& id);
Result<> require_environment(const Authority& who, const std::string& name);
// Whether the token leaves that tool to its caller. The environment must grant it too.
bool has_grant(const Authority& who, const std::string& name);
Result<> require_bundle_store(const Authority& who);
// For commands, files, terminals and ports.
Result<> require_shell(const Authority& who);

// An admin, who could make a token for any tenant, may also act in any.
Result<> enter_tenant(Authority& who, const std::string& tenant);

}  // namespace carrel

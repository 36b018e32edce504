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

// The tenant of a token, and what the token may use there.
struct Scope {
  std::string tenant{kDefaultTenant};
  bool admin = false;
  // Globs of the environments that the token may use. If empty, the default tenant may use every
  // environment, and any other tenant only `default`.
  std::vector<std::string> environments;
  std::optional<std::string> conversation;
  // Globs of the tools that the token may use. If empty, the token restricts no tool.
  std::vector<std::string> grants;
  CARREL_FIELDS(tenant, admin, environments, conversation, grants)
};

// A caller's identity and scope.
struct Authority {
  Scope scope;
  // The token's id; empty for the owner of the local socket.
  std::string token;
};

Authority owner_authority();

// What is stored about a token. Its secret is stored only as a hash.
struct Token {
  std::string id;
  std::string hash;
  Scope scope;
  int64_t created_ms = 0;
  // Zero if the token never expires.
  int64_t expires_ms = 0;
  int64_t revoked_ms = 0;
};

inline constexpr size_t kTokenIdDigits = 16;

// The caller's name in audit trails and logs.
inline std::string caller_name(const Authority& who) {
  return who.token.empty() ? "owner" : who.token;
}

enum class TokenState : uint8_t { active, expired, revoked };
TokenState token_state(const Token& token, int64_t now_ms);
std::string_view token_state_name(TokenState state);

Result<> check_tenant(std::string_view name);
Result<> check_scope(const Scope& scope);

// `action` follows "only an admin may" in the error message.
Result<> require_admin(const Authority& who, std::string_view action);
// An `id` of nullopt stands for a throwaway sandbox.
Result<> require_conversation(const Authority& who, const std::optional<std::string>& id);
Result<> require_environment(const Authority& who, const std::string& name);
// Whether the token grants the tool `name`. The environment must grant the tool too.
bool has_grant(const Authority& who, const std::string& name);
Result<> require_bundle_store(const Authority& who);
// Commands, files, terminals and ports all need the `shell` grant.
Result<> require_shell(const Authority& who);

// Switches `who` to `tenant`. Only an admin may act in another tenant, since an admin could make a
// token for any tenant anyway.
Result<> enter_tenant(Authority& who, const std::string& tenant);

}  // namespace carrel

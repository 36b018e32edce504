#include "model/policy/authority.h"

#include <algorithm>

#include "lib/base/text.h"
#include "model/conversation/conversation.h"
#include "model/environment/environment.h"
#include "model/environment/tool_settings.h"

namespace carrel {
namespace {

constexpr size_t kMostGlobs = 256;

Result<> check_globs(const std::vector<std::string>& globs, std::string_view kind) {
  if (globs.size() > kMostGlobs) {
    return fail(Code::too_large, concat("a token takes at most ", kMostGlobs, " ", kind, " globs"),
                "use * to cover several names with one");
  }
  for (const std::string& glob : globs) {
    // No name holds a comma or a space, so a glob with either is a mistyped list that would match
    // nothing.
    if (glob.empty() || glob.size() > 128 || glob.find_first_of(", /") != std::string::npos ||
        has_control_character(glob) || !is_utf8(glob)) {
      return fail(Code::invalid_request,
                  concat(quote(glob), " is not a glob over ", kind, " names"),
                  "give each name or glob by itself, such as support or 'team-*'");
    }
  }
  return {};
}

}  // namespace

Authority owner_authority() { return {.scope = {.admin = true}}; }

TokenState token_state(const Token& token, int64_t now_ms) {
  if (token.revoked_ms != 0) return TokenState::revoked;
  return token.expires_ms != 0 && token.expires_ms <= now_ms ? TokenState::expired
                                                             : TokenState::active;
}

std::string_view token_state_name(TokenState state) {
  if (state == TokenState::active) return "active";
  return state == TokenState::expired ? "expired" : "revoked";
}

Result<> check_tenant(std::string_view name) {
  if (is_plain_name(name)) return {};
  return fail(Code::invalid_request, concat(quote(name), " is not a tenant's name"),
              std::string(kPlainNameRule));
}

Result<> check_scope(const Scope& scope) {
  CARREL_CHECK(check_tenant(scope.tenant));
  CARREL_CHECK(check_globs(scope.environments, "environment"));
  CARREL_CHECK(check_globs(scope.grants, "tool"));
  if (scope.conversation) CARREL_CHECK(ConversationId::parse(*scope.conversation));
  if (scope.admin && (scope.conversation || !scope.environments.empty() || !scope.grants.empty())) {
    return fail(Code::invalid_request,
                "an admin's token cannot be narrowed, because it can make itself another",
                "leave out either admin, or the environments, conversation and grants");
  }
  return {};
}

Result<> require_admin(const Authority& who, std::string_view action) {
  if (who.scope.admin) return {};
  return fail(Code::forbidden, concat("only an admin may ", action),
              "use a token from `carrel token create --admin`, or the server's own socket");
}

Result<> require_conversation(const Authority& who, const std::optional<std::string>& id) {
  if (!who.scope.conversation || who.scope.conversation == id) return {};
  return fail(
      Code::forbidden,
      concat("this token is for the conversation ", quote(*who.scope.conversation), " alone"),
      "name that conversation, or use a token made without --conversation");
}

Result<> require_environment(const Authority& who, const std::string& name) {
  const Scope& scope = who.scope;
  const bool by_default = scope.tenant == kDefaultTenant || name == kDefaultEnvironment;
  if (scope.admin ||
      (scope.environments.empty() ? by_default : matches_any(scope.environments, name)))
    return {};
  return fail(Code::forbidden, concat("this token may not use the environment ", quote(name)),
              concat("it may use: ",
                     scope.environments.empty() ? "default" : join(scope.environments, ", "),
                     "; for others, make a token with --environment"));
}

bool has_grant(const Authority& who, const std::string& name) {
  return who.scope.grants.empty() || matches_any(who.scope.grants, name);
}

Result<> require_bundle_store(const Authority& who) {
  const Scope& scope = who.scope;
  const bool is_whole = scope.tenant == kDefaultTenant && scope.environments.empty() &&
                        scope.grants.empty() && !scope.conversation;
  // The grant must be given by its exact name, since '*' is meant as "all of the environment's
  // tools".
  if (scope.admin || is_whole || std::ranges::count(scope.grants, kBundleStoreGrant) > 0) return {};
  return fail(Code::forbidden, "this token may not read the bundle store",
              "use one from `carrel token create --grant bundle_store`");
}

Result<> require_shell(const Authority& who) {
  if (has_grant(who, std::string(kShellGrant))) return {};
  return fail(Code::not_granted, "this token lacks the grant 'shell'",
              "whatever reads or changes a sandbox's files or processes needs a token made with "
              "--grant shell, or with "
              "no --grant");
}

Result<> enter_tenant(Authority& who, const std::string& tenant) {
  if (tenant != who.scope.tenant && !who.scope.admin)
    return fail(Code::invalid_request, "only an admin may name another tenant",
                "leave `tenant` out");
  CARREL_CHECK(check_tenant(tenant));
  who.scope.tenant = tenant;
  return {};
}

}  // namespace carrel

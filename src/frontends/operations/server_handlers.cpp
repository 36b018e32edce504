#include "frontends/e2b/key_spelling.h"
#include "frontends/operations/handler.h"
#include "services/views/views.h"

namespace carrel::operations {
namespace {

Answered list_tokens(const Call* call) {
  CARREL_CO_TRY(auto tokens, call->services.tokens.list(*call->who));
  std::ranges::stable_sort(tokens, {}, &LabelledToken::created_ms);
  co_return listing(each_json(tokens, token_json),
                    {"id", "state", "tenant", "admin", "environments", "conversation", "grants",
                     "expires", "label"});
}

Answered revoke_token(const Call* call) {
  CARREL_CO_TRY(const LabelledToken token,
                co_await call->services.tokens.revoke(
                    call->who, frontends::e2b::as_token(call->text("{token}"))));
  co_return shown(token_json(token));
}

Answered list_nodes(const Call* call) {
  CARREL_CO_CHECK(require_admin(*call->who, "list the nodes"));
  CARREL_CO_TRY(const std::vector<Node> nodes, co_await call->services.membership.nodes());
  co_return listing(each_json(nodes, node_json),
                    {"name", "state", "sandboxes", "capacity", "version", "address", "id"});
}

Answered drain_node(const Call* call) {
  CARREL_CO_TRY(const Node node,
                co_await call->services.membership.drain(call->who, call->text("{node}")));
  Answer answer = shown(node_json(node), one_word("draining " + node.name));
  answer.remarks.emplace_back("`carrel nodes` shows it as stopped when that is done");
  if (!call->services.replicator.has_bucket())
    answer.remarks.emplace_back(
        "warning: the cluster has no bucket, so conversations with files will wait for that node");
  co_return answer;
}

}  // namespace

Handlers server_handlers() {
  return {{"listTokens", list_tokens},
          {"revokeToken", revoke_token},
          {"listNodes", list_nodes},
          {"drainNode", drain_node}};
}

}  // namespace carrel::operations

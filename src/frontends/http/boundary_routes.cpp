// Secrets, denials and approvals.
#include "frontends/common/all_approvals.h"
#include "frontends/http/paging.h"
#include "services/views/views.h"

namespace carrel::frontends::http {
namespace {

Handled list_secrets(Exchange* x) {
  CARREL_CO_TRY(const auto secrets, x->services().secrets.list(*x->who()));
  const KeyOf key = [](const json::object& item) { return text_at(&item, "name"); };
  co_return co_await reply_page(x, "secrets", each_json(secrets, secret_json), key);
}

constexpr auto kSecretFields =
    std::to_array<Parameter>({{"value", Parameter::Type::string, true, "No route gives it back."}});

Handled put_secret(Exchange* x) {
  CARREL_CO_TRY(const SecretView secret, co_await x->services().secrets.set(
                                             x->who(), x->path.at("name"), x->body.text("value")));
  co_return co_await x->response.reply(secret_json(secret));
}

Handled remove_secret(Exchange* x) {
  CARREL_CO_CHECK(co_await x->services().secrets.remove(x->who(), x->path.at("name")));
  co_return co_await x->response.reply_empty();
}

Handled list_denials(Exchange* x) {
  CARREL_CO_TRY(const Denials denials, co_await x->conversations().denials(x->who(), x->id()));
  json::object body;
  body["denials"] = denials_json(denials, true);
  body["unlisted_denials"] = denials.unlisted;
  body["denials_observed"] = !denials.unobserved;
  co_return co_await x->response.reply(body);
}

ApprovalAsker asker_of(const Exchange& x) {
  return {&x.services(), x.who(), x.origin == Origin::node};
}

Handled list_approvals(Exchange* x) {
  const KeyOf key = [](const json::object& item) {
    return text_at(&item, "created") + text_at(&item, "id");
  };
  CARREL_CO_TRY(json::array all, co_await list_approvals_everywhere(asker_of(*x)));
  co_return co_await reply_page(x, "approvals", std::move(all), key);
}

Handled reply_with_approval(Exchange* x, std::optional<bool> approve) {
  CARREL_CO_TRY(const json::object shown,
                co_await settle_approval_anywhere(asker_of(*x), x->path.at("approval"), approve));
  co_return co_await x->response.reply(shown);
}

Handled get_approval(Exchange* x) { return reply_with_approval(x, std::nullopt); }

template <bool approve>
Handled decide(Exchange* x) {
  return reply_with_approval(x, approve);
}

}  // namespace

std::vector<Route> boundary_routes() {
  constexpr std::string_view kSecret = "/v1/secrets/{name}";
  return {
      {.method = "GET",
       .path = "/v1/secrets",
       .operation = "listSecrets",
       .summary = "List the secrets, without their values.",
       .needs = Needs::admin,
       .query = kPaging,
       .gives = "SecretList",
       .handle = list_secrets},
      {.method = "PUT",
       .path = kSecret,
       .operation = "putSecret",
       .summary = "Store a secret, or replace it.",
       .needs = Needs::admin,
       .fields = kSecretFields,
       .gives = "Secret",
       .handle = put_secret},
      {.method = "DELETE",
       .path = kSecret,
       .operation = "deleteSecret",
       .summary = "Delete a secret.",
       .needs = Needs::admin,
       .statuses = "204",
       .handle = remove_secret},
      {.method = "GET",
       .path = "/v1/conversations/{id}/denials",
       .operation = "listDenials",
       .summary = "List what the boundary has denied, and whether an approval has resolved it.",
       .needs = Needs::shell,
       .gives = "DenialList",
       .handle = list_denials},
      {.method = "GET",
       .path = "/v1/approvals",
       .operation = "listApprovals",
       .summary = "List the requests that wait. An admin gets those of every tenant.",
       .query = kPaging,
       .gives = "ApprovalList",
       .handle = list_approvals},
      {.method = "GET",
       .path = "/v1/approvals/{approval}",
       .operation = "getApproval",
       .summary = "Show a request that waits, or was settled lately.",
       .gives = "Approval",
       .handle = get_approval},
      {.method = "POST",
       .path = "/v1/approvals/{approval}/approve",
       .operation = "approve",
       .summary = "Approve a request. The sandbox has the access when this returns.",
       .needs = Needs::admin,
       .gives = "Approval",
       .handle = decide<true>},
      {.method = "POST",
       .path = "/v1/approvals/{approval}/deny",
       .operation = "deny",
       .summary = "Deny a request.",
       .gives = "Approval",
       .handle = decide<false>},
  };
}

}  // namespace carrel::frontends::http

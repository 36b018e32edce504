#include "frontends/common/all_approvals.h"
#include "frontends/operations/handler.h"
#include "lib/base/text.h"
#include "services/views/views.h"

namespace carrel::operations {
namespace {

frontends::ApprovalAsker asker_of(const Call& call) {
  return {&call.services, call.who, call.is_from_node};
}

Answered settle(const Call* call, std::optional<bool> approves) {
  CARREL_CO_TRY(
      const json::object approval,
      co_await settle_approval_anywhere(asker_of(*call), call->text("{approval}"), approves));
  co_return shown(
      approval, one_word(concat(text_at(&approval, "status"), ": ", text_at(&approval, "target"))));
}

Answered list_denials(const Call* call) {
  CARREL_CO_TRY(const Denials denials,
                co_await call->services.conversations.denials(call->who, call->conversation()));
  Answer answer =
      listing(denials_json(denials, true), {"kind", "target", "resolved", "quiet", "remedy"});
  answer.beside["unlisted_denials"] = denials.unlisted;
  answer.beside["denials_observed"] = !denials.unobserved;
  if (denials.unlisted > 0)
    answer.remarks.push_back(
        concat("and ", denials.unlisted, " more attempts, which are not listed"));
  if (denials.unobserved) answer.remarks.emplace_back(kUnobservedRemark);
  co_return answer;
}

Answered allow(const Call* call) {
  Allowances& allowances = call->services.allowances;
  const bool removes = call->flag("remove");
  auto changing = removes ? allowances.remove(call->who, call->conversation(), call->text("target"))
                          : allowances.allow(call->who, call->conversation(), call->text("target"));
  CARREL_CO_TRY(const Addition changed, co_await std::move(changing));
  json::object members;
  members["kind"] = denial_kind_name(changed.denial_kind());
  members["target"] = to_utf8(changed.target);
  members["removed"] = removes;
  co_return shown(members, one_word(concat(removes ? "removed: " : "allowed: ", changed.target)));
}

Answered list_approvals(const Call* call) {
  CARREL_CO_TRY(json::array all, co_await list_approvals_everywhere(asker_of(*call)));
  co_return listing(std::move(all), {"id", "tenant", "conversation", "kind", "target", "expires",
                                     "caveat", "reason", "arguments"});
}

Answered get_approval(const Call* call) { return settle(call, std::nullopt); }

Answered approve(const Call* call) { return settle(call, true); }

Answered deny(const Call* call) { return settle(call, false); }

Answered put_secret(const Call* call) {
  CARREL_CO_TRY(const SecretView secret, co_await call->services.secrets.set(
                                             call->who, call->text("{name}"), call->text("value")));
  Answer answer = shown(secret_json(secret));
  if (trim(call->text("value")).size() < kShortestMasked)
    answer.remarks.push_back(concat("warning: a secret of under ", kShortestMasked,
                                    " bytes is not masked in logs and events"));
  co_return answer;
}

Answered list_secrets(const Call* call) {
  CARREL_CO_TRY(const auto secrets, call->services.secrets.list(*call->who));
  co_return listing(each_json(secrets, secret_json), {"name", "updated", "readable"});
}

Answered delete_secret(const Call* call) {
  CARREL_CO_CHECK(co_await call->services.secrets.remove(call->who, call->text("{name}")));
  co_return removal(call->text("{name}"));
}

}  // namespace

Handlers boundary_handlers() {
  return {{"listDenials", list_denials},
          {"allow", allow},
          {"listApprovals", list_approvals},
          {"getApproval", get_approval},
          {"approve", approve},
          {"deny", deny},
          {"putSecret", put_secret},
          {"listSecrets", list_secrets},
          {"deleteSecret", delete_secret}};
}

}  // namespace carrel::operations

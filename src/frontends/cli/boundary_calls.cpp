#include "frontends/cli/report.h"
#include "frontends/common/all_approvals.h"
#include "lib/base/masking.h"
#include "lib/base/text.h"
#include "services/views/views.h"

namespace carrel::frontends {
namespace {

Reply report_secrets(const Caller* caller, const std::vector<SecretView>& secrets) {
  const json::array list = each_json(secrets, secret_json);
  return report(caller, list, columns_of(list, {"name", "updated", "readable"}));
}

Reply report_denials(const Caller* caller, const Denials& denials) {
  const json::array list = denials_json(denials, true);
  wire::Finish finish;
  if (denials.unlisted > 0)
    finish.remarks.push_back(
        concat("and ", denials.unlisted, " more attempts, which are not listed"));
  if (denials.unobserved) finish.remarks.emplace_back(kUnobservedRemark);
  return report(caller, list, columns_of(list, {"kind", "target", "resolved", "quiet", "remedy"}),
                finish);
}

}  // namespace

Reply serve(Caller* caller, wire::SetSecretCall call) {
  CARREL_CO_TRY(const SecretView secret,
                co_await caller->services->secrets.set(caller->who, call.name, call.value));
  wire::Finish finish;
  if (trim(call.value).size() < kShortestMasked)
    finish.remarks.push_back(concat("warning: a secret of under ", kShortestMasked,
                                    " bytes is not masked in logs and events"));
  Reply reply = report(caller, secret_json(secret), {}, finish);
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::ListSecretsCall /*call*/) {
  CARREL_CO_TRY(const auto secrets, caller->services->secrets.list(*caller->who));
  co_return co_await report_secrets(caller, secrets);
}

Reply serve(Caller* caller, wire::RemoveSecretCall call) {
  CARREL_CO_CHECK(co_await caller->services->secrets.remove(caller->who, call.name));
  Reply reply = report_removed(caller, {call.name});
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::DenialsCall call) {
  CARREL_CO_TRY(const Denials denials,
                co_await caller->conversations().denials(caller->who, call.conversation));
  co_return co_await report_denials(caller, denials);
}

Reply serve(Caller* caller, wire::ListApprovalsCall /*call*/) {
  const ApprovalAsker asker{caller->services, caller->who};
  CARREL_CO_TRY(const json::array list, co_await list_approvals_everywhere(asker));
  Reply reply = report(caller, list,
                       columns_of(list, {"id", "tenant", "conversation", "kind", "target",
                                         "expires", "caveat", "reason", "arguments"}));
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::DecideCall call) {
  const ApprovalAsker asker{caller->services, caller->who};
  CARREL_CO_TRY(const json::object shown,
                co_await settle_approval_anywhere(asker, call.id, call.approve));
  co_return co_await report_word(
      caller, shown, concat(text_at(&shown, "status"), ": ", text_at(&shown, "target")));
}

}  // namespace carrel::frontends

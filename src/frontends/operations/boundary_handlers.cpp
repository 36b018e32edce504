#include <set>
#include "frontends/common/all_approvals.h"
#include "frontends/operations/handler.h"
#include "lib/base/quantity.h"
#include "lib/base/text.h"
#include "model/policy/presets.h"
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

json::object connection_json(const ConnectionCount& count) {
  return {{"target", masked(count.target)},
          {"connections", count.connections},
          {"failed", count.failed},
          {"sent_bytes", count.sent_bytes},
          {"received_bytes", count.received_bytes},
          {"last", format_time(count.last_ms)},
          {"allow", masked(count.entry)}};
}

Answered list_connections(const Call* call) {
  CARREL_CO_TRY(const auto counts,
                co_await call->services.conversations.connections(call->who, call->conversation()));
  std::set<std::string> entries;
  Answer answer{.value = each_json(counts, connection_json),
                .table = {{"TARGET", "CONNECTIONS", "FAILED", "SENT", "RECEIVED", "LAST"}}};
  for (const ConnectionCount& each : counts) {
    for (const std::string_view entry : split(each.entry, ' ')) {
      if (each.connections > 0) entries.insert(masked(entry));
    }
    answer.table.push_back({masked(each.target), concat(each.connections), concat(each.failed),
                            approximate_size(each.sent_bytes),
                            approximate_size(each.received_bytes), format_time(each.last_ms)});
  }
  std::vector<std::string> suggested(entries.begin(), entries.end());
  answer.beside["suggested"] = array_of(suggested);
  if (!call->flag("suggest")) co_return answer;
  answer.value = json::object{{"allow", array_of(suggested)}};
  for (std::string& each : suggested) each = json_string(each);
  answer.text = concat("[network]\nallow = [", join(suggested, ", "), "]\n");
  CARREL_CO_TRY(const Denials denials,
                co_await call->services.conversations.denials(call->who, call->conversation()));
  const auto is_left_out = [](const Denial& each) {
    return each.kind == DenialKind::network && each.blocks();
  };
  if (std::ranges::any_of(denials.listed, is_left_out))
    answer.remarks.emplace_back("what was denied is not in this list; `carrel denials` shows that");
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
  Answer answer =
      shown(members, one_word(concat(removes ? "removed: " : "allowed: ", changed.target)));
  const auto read_at_start = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{kSshAgentPreset, "the ssh agent"},
       {"@apt", "your mirror for apt"},
       {"@npm", "your mirror for Corepack and Yarn 2"},
       {"@packages", "your mirrors for apt, Corepack and Yarn 2"}});
  for (const auto& [preset, setting] : read_at_start) {
    if (!removes && changed.target == preset)
      answer.remarks.push_back(
          concat("a shell or an agent that is running must be started again to get ", setting));
  }
  co_return answer;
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
          {"listConnections", list_connections},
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

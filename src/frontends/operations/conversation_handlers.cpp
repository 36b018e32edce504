#include "frontends/common/job_views.h"
#include "frontends/operations/handler.h"
#include "lib/base/text.h"
#include "model/conversation/description.h"
#include "services/views/views.h"

namespace carrel::operations {
namespace {

Table conversation_table(const ConversationView& view) {
  const json::object members = conversation_json(view);
  Table table = frontends::table_of(members);
  std::erase_if(table, [](const auto& row) { return row.front() == "booking"; });
  if (const json::object* booking = object_at(&members, "booking")) {
    const std::string ends = text_at(booking, "ends");
    table.push_back(
        {"booking", concat(text_at(booking, "state"), ends.empty() ? "" : " until ", ends)});
  }
  for (const BundleRecord& each : view.stored.bundles)
    table.push_back(
        {"bundle", concat(each.name, " ", each.digest.empty() ? "not mounted" : each.digest,
                          each.reason.empty() ? "" : ": ", each.reason)});
  return table;
}

json::object project_json(const ProjectSummary& project) {
  const auto toolchain = [](const auto& each) {
    return json::object{{"name", each.first}, {"path", to_utf8(each.second)}};
  };
  return {{"folder", to_utf8(project.folder)},
          {"live", project.is_live},
          {"toolchains", each_json(project.toolchains, toolchain)},
          {"left_out", array_of(project.left_out)},
          {"hidden", array_of(project.hidden)}};
}

// Adds what a snapshot, a fork or a restore does not cover.
Answered with_left_out(const Call* call, Answer answer) {
  CARREL_CO_TRY(const auto targets,
                co_await call->services.snapshots.left_out(call->who, call->conversation()));
  answer.value.as_object()["left_out"] = array_of(targets);
  for (const std::string& target : targets)
    answer.remarks.push_back(concat(quote(target),
                                    " is left out: an rw mount is the host's own files, which "
                                    "Carrel neither copies nor puts back; :review is covered"));
  co_return answer;
}

Answered show(const Call* call) {
  CARREL_CO_TRY(const ConversationView view,
                co_await call->services.conversations.find(call->who, call->conversation()));
  const Result<Limits> limits =
      co_await call->services.conversations.limits(call->who, call->conversation());
  json::object members = conversation_json(view);
  members["limits"] = limits ? json::value(limits_json(*limits)) : json::value();
  Table table = conversation_table(view);
  if (limits) table.push_back({"limits", list_limits(*limits)});
  const Overviews::Shown more =
      co_await call->services.conversation_services.overviews.show(call->who, &view.stored);
  members["project"] = more.project ? json::value(project_json(*more.project)) : json::value();
  for (const auto& [heading, text] :
       more.project ? more.project->lines(view.stored.id) : ProjectSummary::Lines())
    table.push_back({heading, text});
  members["old_mounts"] = more.has_old_mounts;
  if (more.has_old_mounts) table.push_back({"mounts", "as when it started, until it sleeps"});
  members["allowed"] = array_of(more.allowed);
  if (!more.allowed.empty()) table.push_back({"allowed", join(more.allowed, ", ")});
  members["ports"] =
      more.ports ? json::value(json::array(more.ports->begin(), more.ports->end())) : json::value();
  std::vector<std::string> ports;
  for (const uint16_t port : more.ports.value_or(std::vector<uint16_t>()))
    ports.push_back(concat(port));
  if (!ports.empty()) table.push_back({"ports", join(ports, ", ")});
  co_return shown(members, table);
}

Answered list_jobs(const Call* call) {
  CARREL_CO_TRY(const ConversationKey key,
                co_await call->services.jobs.check_access(call->who, call->conversation()));
  CARREL_CO_TRY(const auto all, co_await call->services.jobs.list(key));
  co_return listing(each_json(all, frontends::job_json),
                    {"job", "state", "exit_code", "started", "command"});
}

Answered stop_job(const Call* call) {
  CARREL_CO_TRY(const ConversationKey key,
                co_await call->services.jobs.check_access(call->who, call->conversation()));
  CARREL_CO_TRY(const jobs::Job job, co_await call->services.jobs.stop(key, call->text("{job}")));
  co_return shown(frontends::job_json(job), one_word(std::string(job.state_name())));
}

Answered put_to_sleep(const Call* call) {
  CARREL_CO_TRY(const ConversationView view,
                co_await call->services.conversations.sleep(call->who, call->conversation()));
  co_return shown(conversation_json(view));
}

Answered reset(const Call* call) {
  CARREL_CO_TRY(const ConversationView view,
                co_await call->services.conversations.reset(call->who, call->conversation(),
                                                            call->flag("force")));
  co_return shown(conversation_json(view));
}

Answered fork(const Call* call) {
  CARREL_CO_TRY(const ConversationView view, co_await call->services.snapshots.fork(
                                                 call->who, call->conversation(), call->text("id"),
                                                 text_named(call->texts, "snapshot")));
  Answer answer = shown(conversation_json(view));
  co_return co_await with_left_out(call, std::move(answer));
}

Answered create_snapshot(const Call* call) {
  CARREL_CO_TRY(const Snapshot made,
                co_await call->services.snapshots.create(call->who, call->conversation(),
                                                         text_named(call->texts, "name")));
  Answer answer = shown(snapshot_json(made), one_word(made.name));
  co_return co_await with_left_out(call, std::move(answer));
}

Answered list_snapshots(const Call* call) {
  CARREL_CO_TRY(const auto all,
                co_await call->services.snapshots.list(call->who, call->conversation()));
  co_return listing(each_json(all, snapshot_json), {"name", "image", "generation", "created"});
}

Answered restore_snapshot(const Call* call) {
  CARREL_CO_TRY(const ConversationView view,
                co_await call->services.snapshots.restore(call->who, call->conversation(),
                                                          call->text("{name}")));
  Answer answer = shown(conversation_json(view));
  co_return co_await with_left_out(call, std::move(answer));
}

Answered delete_snapshot(const Call* call) {
  CARREL_CO_CHECK(co_await call->services.snapshots.remove(call->who, call->conversation(),
                                                           call->text("{name}")));
  co_return removal(call->text("{name}"));
}

Answered list_notices(const Call* call) {
  std::optional<Audience> audience;
  if (const auto named = text_named(call->texts, "audience")) {
    CARREL_CO_TRY(audience, parse_audience(*named));
  }
  CARREL_CO_TRY(auto notices,
                co_await call->services.notices.pending(call->who, call->conversation(), audience));
  if (call->is_from_cli) std::ranges::stable_sort(notices, {}, &Notice::audience);
  Answer answer = listing(notices_json(notices), {"audience", "reason", "text"});
  answer.table.erase(answer.table.begin());
  co_return answer;
}

Answered cancel_turn(const Call* call) {
  CARREL_CO_TRY(const auto log, co_await call->services.turns.cancel(
                                    call->who, call->conversation(), call->text("{turn}")));
  const json::object outcome = log->outcome_json();
  co_return shown(outcome, one_word(text_at(&outcome, "status")));
}

}  // namespace

Handlers conversation_handlers() {
  return {{"getConversation", show},
          {"sleep", put_to_sleep},
          {"reset", reset},
          {"fork", fork},
          {"createSnapshot", create_snapshot},
          {"listSnapshots", list_snapshots},
          {"restoreSnapshot", restore_snapshot},
          {"deleteSnapshot", delete_snapshot},
          {"listNotices", list_notices},
          {"listJobs", list_jobs},
          {"stopJob", stop_job},
          {"cancelTurn", cancel_turn}};
}

}  // namespace carrel::operations

// Jobs, terminals that outlive their callers, and agents on them.
#include "frontends/cli/attached_terminal.h"
#include "frontends/cli/report.h"
#include "frontends/common/job_views.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/text/typed_word.h"
#include "sandbox/live_changes.h"
#include "services/turns/harness/harnesses.h"

namespace carrel::frontends {
namespace {

using Running = std::shared_ptr<jobs::Jobs::Running>;

std::string title_of_agent(std::string_view harness) { return concat("agent ", harness); }

// What was denied, what has changed, and what to type next.
Reply summarize_exit(const SandboxHandle* sandbox, const Exit* exit) {
  wire::Finish finish{static_cast<uint8_t>(exit_code(*exit)),
                      exit_remarks(*exit, {}, sandbox->limits())};
  const std::vector<std::string> of_mounts = co_await mount_remarks(sandbox);
  std::ranges::copy(of_mounts, std::back_inserter(finish.remarks));
  if (!has_review_mount(*sandbox) || sandbox->key().id.empty()) co_return finish;
  const Result<wire::ChangeReport> report =
      co_await read_changes(sandbox, wire::ChangesCall::Action::list);
  const ChangeSummary summary = summarize(report ? report->changes : std::vector<Change>(), 10);
  const bool has_commits = report && report->has_unapplied_commits;
  finish.remarks.push_back(
      concat("changes: ", report ? count_changes(summary) : "unknown: " + report.error().message,
             has_commits ? ", and new commits" : ""));
  std::ranges::move(summary_lines(summary), std::back_inserter(finish.remarks));
  if (report) std::ranges::copy(report->remarks, std::back_inserter(finish.remarks));
  const std::string id = typed_word(sandbox->key().id);
  if (summary.total() > 0 || has_commits)
    finish.remarks.push_back(concat("next: `carrel diff ", id, "`, then `carrel apply ",
                                    has_commits ? "--branch NAME " : "", id,
                                    "` or `carrel discard ", id, "`"));
  co_return finish;
}

Reply attach(const Caller* caller, Running job, TerminalSize size) {
  const AttachEnd end = co_await show_terminal(caller, job, size);
  if (end != AttachEnd::ended) {
    wire::Finish finish;
    finish.remarks.push_back(
        concat(end == AttachEnd::replaced ? "another terminal has attached" : "detached",
               "; it runs on, and this returns to it: carrel attach ", typed_word(job->key.id), " ",
               job->job.id));
    co_return finish;
  }
  CARREL_CO_TRY(const Exit exit, *job->terminal->ending());
  const std::shared_ptr<LiveSandbox> guest = job->guest.lock();
  if (!guest) co_return wire::Finish{static_cast<uint8_t>(exit_code(exit))};
  const auto sandbox = caller->conversations().revisit({*caller->who}, job->key, guest);
  CARREL_CO_TRY(wire::Finish finish, co_await summarize_exit(sandbox.get(), &exit));
  // Most harnesses end by printing a command to resume with, which would find nothing on the host.
  if (job->job.command.starts_with(title_of_agent("")))
    finish.remarks.insert(finish.remarks.begin(),
                          concat("its session is in the sandbox; to resume: carrel ",
                                 job->job.command, " -- OPTION, with its own option for resuming"));
  co_return finish;
}

Task<Running> detached_agent(const Caller* caller, const wire::AgentCall* call) {
  if (!call->target.conversation || !call->command.terminal) co_return nullptr;
  const auto all =
      co_await caller->services->jobs.terminals(caller->who, *call->target.conversation);
  for (const Running& each : all.value_or(std::vector<Running>())) {
    if (each->job.command == title_of_agent(call->harness) && !each->terminal->is_attached())
      co_return each;
  }
  co_return nullptr;
}

}  // namespace

Reply start_job(Caller* caller, wire::ExecCall call) {
  if (!call.target.conversation)
    co_return fail(Code::invalid_request, "a job needs a conversation",
                   "add -c ID, or --project DIR");
  // Its viewer can answer requests.
  if (call.command.terminal && caller->who->scope.admin) call.target.interactive = true;
  CARREL_CO_TRY(auto sandbox, co_await acquire(caller, call.target));
  jobs::Jobs& all = caller->services->jobs;
  if (call.command.terminal) {
    const jobs::Jobs::TerminalStart start{call.command, "shell"};
    CARREL_CO_TRY(const Running job, co_await all.open_terminal(std::move(sandbox), start));
    co_return co_await attach(caller, job, *call.command.terminal);
  }
  CARREL_CO_TRY(const jobs::Job job, co_await all.start(std::move(sandbox), call.command, true));
  Reply reply = report_word(caller, job_json(job), job.id);
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::AgentCall call) {
  const Services& services = *caller->services;
  call.target.interactive = call.target.interactive || call.command.terminal.has_value();
  turns::TurnRequest request{.target = call.target, .harness = call.harness, .model = call.model};
  if (caller->is_local) request.caller_variables = parse_variables(call.variables);
  const Running earlier = co_await detached_agent(caller, &call);
  if (earlier && (!call.command.argv.empty() || !call.model.empty())) {
    const std::string both = concat(typed_word(earlier->key.id), " ", earlier->job.id);
    co_return fail(Code::conflict, concat(call.harness, " is still running there, detached"),
                   concat("return to it with `carrel attach ", both,
                          "`, or end it with `carrel kill ", both, "`"));
  }
  turns::Plan plan;
  if (!earlier) {
    CARREL_CO_TRY(plan, co_await services.turns.terminal_agents().plan(caller->who, &request));
  }
  if (call.only_check) {
    const std::string answer =
        wire::encode(earlier || turns::is_installed(services.bundles, *plan.profile));
    co_await caller->client->write(wire::Stream::out, answer);
    co_return wire::Finish{};
  }
  if (call.command.terminal && !call.target.conversation)
    call.target.conversation = "agent-" + random_id().substr(0, 8);
  CARREL_CO_TRY(auto sandbox, co_await acquire(caller, call.target));
  if (earlier) {
    sandbox.reset();
    co_return co_await attach(caller, earlier, *call.command.terminal);
  }
  auto preparing = services.turns.terminal_agents().prepare(
      sandbox, std::move(plan), request.caller_variables, caller->cancellation.get());
  CARREL_CO_TRY(turns::TerminalAgents::Prepared agent, co_await std::move(preparing));
  Command& command = agent.command;
  command.argv.insert(command.argv.end(), call.command.argv.begin(), call.command.argv.end());
  command.variables.insert(command.variables.begin(), call.command.variables.begin(),
                           call.command.variables.end());
  command.terminal = call.command.terminal;
  command.has_input = call.command.has_input;
  CARREL_CO_CHECK(check_command(command));
  for (const std::string& remark : agent.remarks)
    co_await caller->client->tell(concat("carrel: ", remark, "\n"));
  if (command.terminal) {
    const jobs::Jobs::TerminalStart start{command, title_of_agent(call.harness), agent.on_start,
                                          agent.on_end};
    CARREL_CO_TRY(const Running job,
                  co_await services.jobs.open_terminal(std::move(sandbox), start));
    co_return co_await attach(caller, job, *command.terminal);
  }
  const std::shared_ptr<Channel> running = sandbox->execute(command, false);
  agent.on_start(running->id());
  const AtExit ended([&] { agent.on_end(); });
  CARREL_CO_TRY(const Exit exit, co_await relay(caller, running, nullptr));
  co_return co_await summarize_exit(sandbox.get(), &exit);
}

Reply serve(Caller* caller, wire::AttachCall call) {
  CARREL_CO_TRY(const std::vector<Running> all,
                co_await caller->services->jobs.terminals(caller->who, call.conversation));
  auto found = std::ranges::find_if(all, [&](const Running& each) {
    return call.job.empty() ? !each->terminal->is_attached() : each->job.id == call.job;
  });
  if (found == all.end() && call.job.empty()) found = all.begin();
  if (found != all.end()) co_return co_await attach(caller, *found, call.size);
  const std::string id = typed_word(call.conversation);
  co_return fail(
      Code::not_found,
      concat("the conversation ", quote(call.conversation), " has no running agent or shell",
             call.job.empty() ? "" : " " + quote(call.job)),
      concat("`carrel jobs ", id, "` says how each ended; `carrel agent NAME` or `carrel shell -c ",
             id, "` starts a new one"));
}

Reply serve(Caller* caller, wire::LogsCall call) {
  constexpr uint64_t kBytesAtOnce = uint64_t{1} << 20U;
  constexpr auto kTimeBetweenReads = std::chrono::milliseconds(200);
  jobs::Jobs& all = caller->services->jobs;
  CARREL_CO_TRY(const ConversationKey key,
                co_await all.check_access(caller->who, call.conversation));
  CARREL_CO_CHECK(co_await all.find(key, call.job));
  const Target target{.conversation = call.conversation, .must_exist = true};
  std::shared_ptr<SandboxHandle> sandbox;
  for (uint64_t offset = 0;;) {
    if (!sandbox || !sandbox->alive()) {
      CARREL_CO_TRY(sandbox, co_await acquire(caller, target));
      sandbox->go_unrecorded();
    }
    // The state is read first, so that an ended job's output is whole.
    CARREL_CO_TRY(const jobs::Job job, co_await all.find(key, call.job));
    Cancellation round;
    const AtExit forget([&] { round.cancel(); });
    CARREL_CO_TRY(const std::string bytes,
                  co_await jobs::read_log(sandbox.get(), &job, offset, kBytesAtOnce, &round));
    co_await caller->client->write(wire::Stream::out, bytes);
    CARREL_CO_CHECK(caller->cancellation->check());
    offset += bytes.size();
    if (bytes.size() == kBytesAtOnce) continue;
    if (call.follows && job.state == jobs::Job::State::running) {
      co_await all.wait(key, call.job, Clock::now() + kTimeBetweenReads, &round);
      continue;
    }
    wire::Finish finish;
    for (const std::string_view remark : split(job.remarks, '\n'))
      finish.remarks.emplace_back(remark);
    finish.remarks.push_back("the job " + job.ending());
    co_return finish;
  }
}

}  // namespace carrel::frontends

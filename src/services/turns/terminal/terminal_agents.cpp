#include "services/turns/terminal/terminal_agents.h"

#include "lib/async/own_thread.h"
#include "lib/base/text.h"
#include "lib/crypto/crypto.h"
#include "sandbox/file_calls.h"
#include "services/tools/tool_session.h"
#include "services/turns/harness/harness_setup.h"
#include "services/turns/harness/harnesses.h"
#include "services/turns/model/model_exchange.h"
#include "services/turns/model/request_policy.h"
#include "services/turns/terminal/user_files.h"

namespace carrel::turns {
namespace {

Task<> run_on_files(SandboxHandle* sandbox, std::vector<std::string> argv,
                    std::vector<std::string> paths) {
  if (paths.empty()) co_return;
  argv.insert(argv.end(), paths.begin(), paths.end());
  const Command command{.argv = std::move(argv), .timeout_ms = 10'000};
  std::ignore = co_await follow(sandbox->start_server(command), nullptr);
}

// A list of the last copy, after a hash of it, tells what the user has deleted since.
Task<Result<>> copy_user_files(const HarnessSetup* given, UserFiles files) {
  const std::string list_path = state_folder_of(given->plan) + ".user-files";
  Sha256 hash;
  std::string list;
  for (const auto& [path, content] : files.contents) {
    hash.add(concat(path, content.size(), content, std::ranges::count(files.executables, path)));
    list += '\0' + path;
  }
  list.insert(0, hash.digest());
  const std::string earlier =
      co_await read_settings_file(given->sandbox, list_path, given->cancellation);
  if (earlier == list || (earlier.empty() && files.contents.empty())) co_return Result<>();
  std::vector<std::string> gone;
  for (const std::string_view path : split(earlier, '\0')) {
    if (path.starts_with('/') && !files.contents.contains(std::string(path)))
      gone.emplace_back(path);
  }
  const std::vector<std::string> remove{"rm", "-f"};
  const std::vector<std::string> allow_running{"chmod", "+x"};
  co_await run_on_files(given->sandbox.get(), remove, gone);
  files.contents[list_path] = list;
  CARREL_CO_CHECK(
      co_await write_sandbox_files(given->sandbox.get(), &files.contents, given->cancellation));
  co_await run_on_files(given->sandbox.get(), allow_running, files.executables);
  co_return Result<>();
}

}  // namespace

Task<Result<Plan>> TerminalAgents::plan(Who who, const TurnRequest* request) {
  CARREL_CO_CHECK(require_admin(*who, "run an agent on a terminal"));
  CARREL_CO_CHECK(check_harness_name(request->harness));
  tools::ToolSession tool_session(gateway_, request->target, tools::Frontend::turn);
  CARREL_CO_TRY(const SandboxFacts facts, co_await tool_session.facts(who));
  GateFacts gate = gate_facts_for(*request, facts, *who, false);
  gate.installed.insert(request->harness);
  gate.is_on_terminal = true;
  // A login is neither read nor renewed for a caller who has a key.
  Result<Plan> passed = pass_gate(gate);
  if (!passed) {
    CARREL_CO_TRY(gate.subscription, co_await subscriptions_.find(find_profile(request->harness),
                                                                  &request->caller_variables));
    passed = pass_gate(gate);
  }
  CARREL_CO_TRY(Plan made, std::move(passed));
  CARREL_CO_CHECK(permit_for(*made.model, gateway_.parts().secrets));
  co_return made;
}

Task<Result<TerminalAgents::Prepared>> TerminalAgents::prepare(
    std::shared_ptr<SandboxHandle> sandbox, Plan plan, Variables caller_variables,
    Cancellation* cancellation) {
  const tools::Gateway::Parts& services = gateway_.parts();
  const auto agent = std::make_shared<TerminalAgent>(services, *sandbox, std::move(plan));
  HarnessSetup given{
      services.conversations.revisit(sandbox->principal(), sandbox->key(), sandbox->guest()),
      agent->plan(), nullptr, agent->placeholder(), cancellation};
  given.sandbox->go_unrecorded();
  // Another image may have no certificates of its own to add the authority to.
  if (sandbox->origin().image->on_host && !sandbox->environment().is_rented())
    CARREL_CO_CHECK(co_await sandbox->enforcer().provide_authority());
  CARREL_CO_TRY(given.files, co_await harness_files(&bundles_, agent->profile()));
  const auto job = [&] {
    return read_user_files(*agent->profile(), caller_variables, state_folder_of(agent->plan()));
  };
  UserFiles files = co_await on_own_thread(&services.loop, job);
  Prepared prepared;
  if (!files.left_out.empty())
    prepared.remarks.push_back(concat(
        "left out of your instructions and skills, for its size or as a link: ",
        quote(files.left_out.front()),
        files.left_out.size() > 1 ? concat(" and ", files.left_out.size() - 1, " more") : ""));
  CARREL_CO_CHECK(co_await copy_user_files(&given, std::move(files)));
  CARREL_CO_TRY(const Launch launch, co_await set_up_harness(&given));
  prepared.command = harness_command(agent->plan(), launch);
  prepared.on_start = [this, agent, guest = std::weak_ptr(sandbox->guest())](uint32_t channel) {
    agents_.push_back(agent);
    guest.lock()->enforcer().denial_tracker().follow(
        channel, [agent](const Denial& denial) { agent->take_denial(denial); }, true);
  };
  prepared.on_end = [this, agent] {
    agent->end();
    std::erase(agents_, agent);
  };
  co_return prepared;
}

std::shared_ptr<ModelSupervisor> TerminalAgents::find(const ConversationKey& key,
                                                      const net::Head& head) const {
  const auto found = std::ranges::find_if(agents_, [&](const auto& each) {
    return each->key() == key && has_placeholder(head, each->placeholder());
  });
  return found != agents_.end() ? *found : nullptr;
}

}  // namespace carrel::turns

#include "services/turns/agent_keeper.h"

#include "lib/base/text.h"
#include "services/tools/survey.h"
#include "services/views/views.h"

namespace carrel::turns {
namespace {

constexpr auto kTimeToCancel = std::chrono::seconds(1);

}  // namespace

bool AgentKeeper::choose(const tools::Catalogue& catalogue, bool goes_on, Briefing& briefing) {
  const Plan& plan = turn_.setup.plan;
  const SandboxFacts& facts = catalogue.facts();
  const std::string setup =
      stable_hash(concat(plan.harness, wire::encode(plan.command),
                         plan.model ? join(plan.model->conditions(), " ") + plan.model->name : "",
                         wire::encode(plan.directory), wire::encode(plan.variables),
                         wire::encode(command_variables({}, facts.environment, *facts.image,
                                                        facts.environment.boundary)),
                         json_text(listed_json(catalogue, true))));
  const std::shared_ptr<Agent> earlier = kept_;
  // A resume needs a new process and session, because every harness makes up a result for a call
  // that its process did not live to finish.
  const bool serves =
      !goes_on && earlier && earlier->can_serve(setup, turn_.principal(), *turn_.sandbox->guest());
  // Discard the harness's denials from between turns. They do not belong to this turn, and they
  // would hide repeats, which are merged within one command; the harness stays the same command.
  if (serves)
    std::ignore = turn_.sandbox->enforcer().denial_tracker().take(earlier->link().channel());
  if (!serves && earlier) {
    earlier->end("was started anew for a turn with other settings or tools, or for another caller");
    tell_of_ended_processes(*earlier);
  }
  turn_.agent = kept_ = serves ? earlier : std::make_shared<Agent>(setup, turn_.principal(), plan);
  briefing.was_restarted = !serves && earlier && earlier->is_in(*turn_.sandbox->guest());
  return serves;
}

Task<> AgentKeeper::dismiss(AcpLink::Answer answer, bool was_cut_short) {
  const bool was_answered = answer && answer->value();
  // Give the harness a moment to put its history in order, unless it waits for a client tool, for
  // which it would make up a result.
  const bool waits_for_client = turn_.is_paused || !client_calls_.empty();
  if (answer && !was_answered && !waits_for_client) {
    turn_.agent->ask_to_cancel();
    meter_.cutoff().cancel();
    co_await answer->wait(nullptr, Clock::now() + kTimeToCancel);
  }
  const bool has_history =
      answer && answer->value() && turn_.agent->is_alive() && !waits_for_client;
  if (has_history && !turn_.key().id.empty() && turn_.sandbox)
    std::ignore =
        co_await turn_.agent->leave_bookmark(turn_.maintenance_handle(), turn_.log->row().id);
  if (turn_.agent && turn_.agent->is_alive() && turn_.sandbox)
    std::ignore = turn_.sandbox->enforcer().denial_tracker().take(turn_.agent->link().channel());
  const bool may_stay = was_answered && !waits_for_client && !was_cut_short &&
                        meter_.is_delivered() && !turn_.key().id.empty();
  if (turn_.agent && !may_stay) turn_.agent->end("was ended with its turn");
}

void AgentKeeper::tell_of_ended_processes(Agent& agent) {
  const std::shared_ptr<LiveSandbox> guest = agent.guest();
  if (turn_.key().id.empty() || !guest || !guest->alive()) return;
  const std::optional<std::string> ending = agent.take_untold_ending();
  if (!ending) return;
  turn_.log->add("notice", notice_json({.id = random_id(),
                                        .reason = Reason::processes_ended,
                                        .text = concat(*ending,
                                                       ", so any processes that the agent had left "
                                                       "running were ended. Files are kept.")}));
}

}  // namespace carrel::turns

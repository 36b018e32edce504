#include "services/turns/terminal/terminal_agent.h"

#include "lib/base/text.h"
#include "model/text/excerpt.h"
#include "sandbox/live_changes.h"
#include "services/turns/harness/briefing.h"
#include "services/turns/harness/harness_setup.h"
#include "services/turns/turn_log.h"

namespace carrel::turns {
namespace {

constexpr size_t kLongestRecordedPrompt = 2000;

}  // namespace

TerminalAgent::TerminalAgent(const tools::Gateway::Parts& services, const SandboxHandle& sandbox,
                             Plan plan)
    : services_(services),
      key_(sandbox.key()),
      who_(sandbox.principal().who),
      guest_(sandbox.guest()),
      plan_(std::move(plan)),
      placeholder_(new_placeholder()),
      told_boundary_(describe_boundary(facts(*sandbox.guest()))),
      notes_(plan_.model->api, terminal_briefing(facts(*sandbox.guest()))) {
  // The harness shows its own retries, and the person can interrupt them.
  plan_.model->retries = 0;
  masks_ = masks_for(*plan_.model);
}

SandboxFacts TerminalAgent::facts(const LiveSandbox& guest) const {
  SandboxFacts found = services_.conversations.describe(who_, guest, key_);
  found.for_turn = true;
  return found;
}

NoticeInbox TerminalAgent::inbox() const {
  return {&services_.notices, &who_, key_.id.empty() ? std::nullopt : std::optional(key_.id)};
}

void TerminalAgent::take_denial(const Denial& denial) {
  if (denial.blocks()) notes_.add(Denials{{denial}}.remarks().front());
}

void TerminalAgent::end() {
  has_ended_ = true;
  cutoff().cancel();
}

void TerminalAgent::deny_server_tool(const Denial& denial) {
  if (denial.blocks())
    services_.event_log.record_foldable(key_, "denial", denial_details(denial, ""), denial.target);
}

Task<Result<ModelPermit>> TerminalAgent::admit(const ModelRequest* request, std::string* body,
                                               Cancellation* /*gone*/) {
  CARREL_CO_CHECK(services_.tokens.recheck(who_));
  const std::shared_ptr<LiveSandbox> guest = guest_.lock();
  // A request without tools is for a title or the like.
  if (!guest || !request->generates || request->tools.empty())
    co_return permit_for(model(), services_.secrets);
  const std::vector<Notice> pending = co_await pending_notices(inbox(), Audience::model);
  for (const Notice& notice : pending) {
    if (!noted_ids_.insert(notice.id).second) continue;
    notes_.add(notice_line(notice));
    notices_.push_back(notice);
  }
  if (std::string now = describe_boundary(facts(*guest)); now != told_boundary_) {
    told_boundary_ = std::move(now);
    notes_.add("The sandbox has changed. " + told_boundary_);
  }
  CARREL_CO_TRY(json::value whole, parse_json(to_utf8(*body), "the request", {kWholeJson}));
  if (request->is_main) CARREL_CO_CHECK(co_await begin_turn_if_new(guest, &whole));
  notes_.insert_into(whole);
  *body = json_text(whole);
  co_return permit_for(model(), services_.secrets);
}

// Each prompt begins a turn, which `carrel undo` can take back by itself.
Task<Result<>> TerminalAgent::begin_turn_if_new(std::shared_ptr<LiveSandbox> guest,
                                                const json::value* body) {
  const Prompt prompt = last_prompt_of(*body);
  if (last_prompt_ && (prompt.text.empty() || prompt == last_prompt_)) co_return Result<>();
  const auto sandbox = services_.conversations.revisit({who_}, key_, guest);
  if (has_review_mount(*sandbox)) CARREL_CO_CHECK(co_await save_checkpoint(sandbox.get()));
  last_prompt_ = prompt;
  if (!prompt.text.empty())
    services_.event_log.record(key_, "prompt",
                               Details()
                                   .add("harness", plan_.harness)
                                   .add("prompt", excerpt(prompt.text, kLongestRecordedPrompt)));
  co_return Result<>();
}

void TerminalAgent::take_acceptance(const ModelRequest& request) {
  if (!request.is_main) return;
  notes_.settle(request.body);
  if (!notices_.empty() && !key_.id.empty())
    services_.loop.spawn(
        acknowledge_as(&services_.notices, who_, key_.id, std::exchange(notices_, {})));
}

void TerminalAgent::take_report(const ModelRequest& request, const ModelReport& report) {
  if (!request.generates) return;
  std::ignore = faults_.take_report(request.is_main, report, 0, Clock::now());
  services_.event_log.record_of_turn(
      key_, "",
      {.time_ms = unix_milliseconds(),
       .type = "model_request",
       .details = masked_event_text(model_request_event(model().api, request, report))});
}

}  // namespace carrel::turns

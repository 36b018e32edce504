#include <deque>

#include "frontends/cli/progress_meter.h"
#include "frontends/cli/report.h"
#include "frontends/cli/turn_printer.h"
#include "frontends/common/turn_views.h"
#include "lib/base/text.h"
#include "services/cells/interpreter.h"
#include "services/turns/harness/harnesses.h"

namespace carrel::frontends {

// Turns and harnesses.
namespace {

constexpr size_t kLongestTypedLine = 256;

Result<turns::TurnRequest> request_from(const wire::TurnCall& call, bool is_local) {
  turns::TurnRequest request{.target = call.target,
                             .harness = call.harness,
                             .model = call.model,
                             .timeout_ms = call.timeout_ms,
                             .max_tokens = call.max_tokens,
                             .check = call.check,
                             .check_retries = call.check_retries,
                             .can_pause = call.is_activation};
  // A server takes neither a key nor a model's address from a remote caller.
  if (is_local) request.caller_variables = parse_variables(call.variables);
  if (!call.is_activation) {
    request.prompt = call.text;
    return request;
  }
  CARREL_TRY(json::value body, parse_json(call.text, "the request", {"resume/result"}));
  CARREL_TRY(const Arguments fields,
             Arguments::check("a request", turns::activation_fields(), std::move(body)));
  // An environment in the request overrides the CLI's default one.
  if (call.environment_is_default && fields.has("environment"))
    request.target.environment = std::monostate();
  CARREL_CHECK(take_fields(fields, request));
  return request;
}

// Prints one activation for `carrel run` and `carrel activate`, and meanwhile reads the user's
// interrupts and answers to approvals.
class TurnDisplay {
 public:
  TurnDisplay(Caller& caller, const wire::TurnCall& call, turns::Following following)
      : services_(*caller.services),
        who_(*caller.who),
        client_(caller.client),
        following_(std::move(following)),
        prints_events_(call.is_activation),
        prints_json_(caller.json),
        takes_answers_(call.takes_answers && who_.scope.admin),
        is_on_terminal_(call.prints_to_terminal) {}

  static Task<> listen(std::shared_ptr<TurnDisplay> self) {
    for (std::string typed;;) {
      const Result<wire::Frame> frame = co_await self->client_->next();
      if (!frame || frame->payload.contains(wire::kInterruption)) break;
      for (const char letter : frame->payload) {
        if (letter == '\n') co_await self->answer(std::exchange(typed, {}));
        if (letter != '\n' && typed.size() < kLongestTypedLine) typed += letter;
      }
    }
    // The caller who started the turn must not leave it running unwatched.
    if (self->following_.is_new && !self->is_over_)
      self->services_.turns.interrupt(self->who_, *self->following_.log);
    if (!self->following_.is_new || self->client_->over()) self->left_.cancel();
  }

  Task<Result<json::object>> follow() {
    following_.log->wake_when(left_);
    for (size_t position = following_.position;; ++position) {
      const json::object* event = co_await following_.log->next(position, &left_);
      if (event == nullptr)
        co_return fail(Code::turn_in_progress, "the turn goes on, since another caller began it",
                       "send the activation again to follow it");
      is_over_ = text_at(event, "type") == "outcome";
      const std::string out = output_for(*event);
      const std::string err =
          prints_events_ ? "" : turn_printer_.tell(*event) + question_after(*event);
      co_await client_->write(wire::Stream::out, out);
      co_await client_->write(wire::Stream::err, err);
      if (is_over_) co_return *event;
    }
  }

 private:
  std::string output_for(const json::object& event) const {
    if (prints_events_ || (is_over_ && prints_json_)) return json_text(event) + "\n";
    const std::string text = is_over_ ? text_at(&event, "text") : "";
    return text.empty() ? "" : (is_on_terminal_ ? printable_lines(text) : text) + "\n";
  }

  // Asks about one approval at a time, so that an answer cannot be applied to the wrong one.
  std::string question_after(const json::object& event) {
    if (text_at(&event, "type") != "approval") return "";
    const std::string id = text_at(&event, "id");
    const bool is_pending = text_at(&event, "status") == "pending";
    if (!takes_answers_)
      return is_pending ? concat("carrel: waiting for `carrel approve ", id, "` or `carrel deny ",
                                 id, "`: ", text_at(&event, "kind"), " ",
                                 printable(text_at(&event, "target")), "\n")
                        : "";
    const std::string before = questions_.empty() ? "" : questions_.front();
    if (is_pending) questions_.push_back(id);
    if (!is_pending) std::erase(questions_, id);
    if (questions_.empty() || questions_.front() == before) return "";
    const auto approval = services_.approvals.find(who_, questions_.front());
    return approval ? concat("carrel: ", (*approval)->question(),
                             "\ncarrel: allow it? Type yes or no, and press Enter:\n")
                    : "";
  }

  Task<> answer(std::string typed) {
    const std::string word = lower_case(trim(typed));
    if (questions_.empty()) co_return;
    const std::string id = questions_.front();
    std::ignore = co_await services_.approvals.decide(&who_, id, word == "y" || word == "yes");
  }

  const Services& services_;
  Authority who_;
  std::shared_ptr<Channel> client_;
  turns::Following following_;
  bool prints_events_;
  bool prints_json_;
  bool takes_answers_;
  bool is_on_terminal_;
  TurnPrinter turn_printer_;
  std::deque<std::string> questions_;
  Cancellation left_;
  bool is_over_ = false;
};

ContentJob download_job(const Caller& caller, std::span<const std::string> variables,
                        ProgressMeter& meter) {
  ContentJob job{.variables = download_variables(), .cancellation = caller.cancellation.get()};
  // Of a name that is there twice, the first counts.
  if (caller.is_local)
    job.variables.insert(job.variables.begin(), variables.begin(), variables.end());
  job.on_progress = [&meter](wire::Progress progress) { return meter.show(std::move(progress)); };
  return job;
}

}  // namespace

Reply serve(Caller* caller, wire::TurnCall call) {
  CARREL_CO_TRY(turns::TurnRequest request, request_from(call, caller->is_local));
  if (!call.is_activation && !caller->json) show_progress_of(request.target, *caller);
  const NoticeInbox inbox = caller->inbox(request.target.conversation);
  auto activating = caller->services->turns.activate(caller->who, std::move(request));
  CARREL_CO_TRY(const turns::Following following, co_await std::move(activating));
  const auto display = std::make_shared<TurnDisplay>(*caller, call, following);
  caller->services->loop.spawn(TurnDisplay::listen(display));
  CARREL_CO_TRY(const json::object outcome, co_await display->follow());
  co_await acknowledge_when_written(inbox, caller->client, notices_in(outcome), "");
  const TurnStatus status = parse_turn_status(text_at(&outcome, "status"));
  co_return wire::Finish{
      static_cast<uint8_t>(call.is_activation ? activate_status(status) : run_status(status))};
}

Reply serve(Caller* caller, wire::ListTurnsCall call) {
  turns::Turns& turns = caller->services->turns;
  CARREL_CO_TRY(const auto rows, co_await turns.list(caller->who, call.conversation));
  std::vector<Budgets::Lease> rooms;
  json::array list;
  for (auto row = rows.rbegin(); row != rows.rend(); ++row) {
    Budgets::Lease* room = &rooms.emplace_back();
    CARREL_CO_TRY(json::object outcome, co_await turns.outcome_of(caller->who, *row, room));
    list.push_back(turn_json(*row, std::move(outcome)));
  }
  Reply reply =
      report(caller, list, columns_of(list, {"turn", "status", "reason", "harness", "created"}));
  co_return co_await std::move(reply);
}

Reply serve(Caller* caller, wire::InstallInterpreterCall call) {
  ProgressMeter meter(*caller->client, call.meter);
  auto installing =
      cells::install_interpreter(&caller->services->conversation_services, caller->who,
                                 download_job(*caller, call.variables, meter));
  const Result<std::string> digest = co_await std::move(installing);
  co_await meter.finish();
  CARREL_CO_CHECK(digest);
  json::object installed;
  installed["digest"] = *digest;
  co_return co_await report_word(caller, installed, *digest);
}

Reply serve(Caller* caller, wire::InstallHarnessCall call) {
  ProgressMeter meter(*caller->client, call.meter);
  ContentJob job = download_job(*caller, call.variables, meter);
  auto installing =
      turns::install_harness(&caller->services->bundles, caller->who, call.name, std::move(job));
  const Result<json::object> installed = co_await std::move(installing);
  co_await meter.finish();
  CARREL_CO_CHECK(installed);
  if (call.is_incidental) co_return wire::Finish{};
  co_return co_await report_word(caller, *installed, text_at(&*installed, "digest"));
}

}  // namespace carrel::frontends

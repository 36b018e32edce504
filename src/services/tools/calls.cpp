#include "services/tools/calls.h"

#include "lib/async/log.h"
#include "lib/base/text.h"
#include "model/text/excerpt.h"
#include "services/tools/asking.h"
#include "services/tools/result.h"
#include "services/tools/runners.h"
#include "services/tools/survey.h"

namespace carrel::tools {
namespace {

constexpr size_t kLongestRecorded = 2048;
constexpr Metric kToolCalls{"carrel_tool_calls_total",
                            "Calls through the gateway, by the tool's kind and the result."};

std::string recorded(std::string_view text) { return excerpt(text, kLongestRecorded); }

// Takes one tool call through authorization, execution and the audit trail.
class CallPipeline {
 public:
  CallPipeline(ToolCall& call, std::string name, json::value arguments)
      : call_(call),
        tool_session_(*call.tool_session),
        name_(std::move(name)),
        arguments_(std::move(arguments)) {}

  Task<CallOutcome> go() {
    CallOutcome outcome;
    const uint64_t starts = tool_session_.starts();
    Result<std::optional<ToolResult>> stopped = co_await authorize();
    if (!stopped || *stopped) {
      outcome.result = stopped ? Result<ToolResult>(std::move(**stopped))
                               : std::unexpected(with_listing_hint(stopped.error()));
      outcome.is_refusal = true;
      outcome.is_unlisted = !stopped && stopped.error().code == Code::unknown_tool && !is_nested_;
    } else {
      outcome.result = co_await run();
    }
    if (outcome.result) {
      tool_session_.count_denials(outcome.result->denials);
      outcome.result->is_error = outcome.result->is_error || outcome.result->denials.blocks();
    }
    const auto* served = tool_ != nullptr ? std::get_if<Tool::Served>(&tool_->source) : nullptr;
    outcome.has_output_schema =
        !is_nested_ && served != nullptr && served->tool->details.contains("outputSchema");
    if (!outcome.result || !outcome.result->interim) record_result(outcome);
    // Only a refusal gives back a sandbox that was started for this call. A denied approval is in
    // the conversation's audit trail, so that conversation must stay.
    if (!stopped && call_.held && tool_session_.starts() > starts)
      co_await tool_session_.take_back(std::exchange(call_.held, nullptr));
    call_.held.reset();
    co_return outcome;
  }

 private:
  Error with_listing_hint(Error error) const {
    const Frontend frontend = tool_session_.frontend();
    std::string advice =
        "call the separate workspace_status tool with {} to see the tools that you have, with "
        "their schemas";
    if (!serves_model(frontend))
      advice = concat(frontend == Frontend::http ? "GET …/tools"
                      : is_inside(frontend)      ? "`carrel-guest tools --json`"
                                                 : "`carrel tools --json`",
                      " lists the tools, with their schemas");
    error.hint = concat(error.hint, error.hint.empty() ? "" : "; ", advice);
    return error;
  }

  Result<> unwrap() {
    is_nested_ = true;
    const json::string* named = string_at(arguments_.if_object(), "tool");
    if (named != nullptr && *named == kStatusTool) {
      name_ = kStatusTool;
      return {};
    }
    CARREL_TRY(const Arguments given,
               Arguments::check(kDispatchTool, workspace_tool().parameters, arguments_));
    if (given.text("tool").empty() || given.text("tool") == kDispatchTool)
      return fail(Code::invalid_request, "'tool' must name another tool");
    name_ = given.text("tool");
    arguments_ = json::value(std::move(arguments_.get_object()["arguments"]));
    return {};
  }

  Result<> check_arguments() {
    if (const auto* const* builtin = std::get_if<const Builtin*>(&tool_->source)) {
      // A tool without parameters (workspace_status) ignores its arguments, because discovery must
      // always work and some clients cannot make a call without an argument.
      if ((*builtin)->parameters.empty()) arguments_ = nullptr;
      CARREL_TRY(call_.arguments,
                 Arguments::check(name_, (*builtin)->parameters, std::move(arguments_)));
      return {};
    }
    if (arguments_.is_null()) arguments_.emplace_object();
    if (const auto* served = std::get_if<Tool::Served>(&tool_->source))
      return served->tool->input.check(arguments_);
    CARREL_TRY(const Schema schema,
               Schema::parse(std::get<Tool::Declared>(tool_->source).tool->input_schema));
    return schema.check(arguments_);
  }

  Task<Result<>> admit() {
    tool_ = nullptr;
    CARREL_CO_TRY(catalogue_, co_await survey(&call_, name_));
    CARREL_CO_TRY(tool_, find_tool(catalogue_, *call_.who, name_));
    if (catalogue_.facts().environment.tools->dispatch && !tool_->is_builtin() && !is_nested_ &&
        serves_model(tool_session_.frontend()))
      co_return fail(Code::unknown_tool,
                     concat(quote(name_), " is reached only through workspace_tool"));
    co_return check_arguments();
  }

  // Returns nullopt once the call is approved. Otherwise returns the denial or the interim result.
  Task<Result<std::optional<ToolResult>>> get_approval() {
    Approvals& approvals = tool_session_.parts().approvals;
    const std::string arguments = json_text(arguments_);
    CARREL_CO_TRY(std::shared_ptr<const Approval> approval, resumed_request(call_));
    if (approval && (approval->kind != DenialKind::tool || approval->target != name_ ||
                     approval->arguments != arguments))
      co_return fail(Code::invalid_request,
                     "the approval was asked for another tool, or for other arguments",
                     "call again without requestState");
    if (!approval) {
      if (can_ask(call_))
        CARREL_CO_CHECK(co_await tool_session_.make_conversation(call_.who, &catalogue_.facts()));
      CARREL_CO_TRY(approval, approvals.request(
                                  call_.who, {tool_session_.key(*call_.who),
                                              catalogue_.facts().environment, name_, arguments,
                                              can_ask(call_), tool_session_.target().for_agent}));
    }
    if (auto interim = co_await await_decision(&call_, approval)) co_return interim;
    if (approval->denial) co_return denial_result(*approval);
    if (approvals.spend(approval->id)) co_return std::nullopt;
    co_return fail(Code::conflict, "the approval was for one call, and has been used",
                   "call again without requestState");
  }

  // Returns nullopt if the tool may run. The checks are repeated after each wait, because grants
  // may have been removed, or the sandbox may have mounted a newer build of a bundle.
  Task<Result<std::optional<ToolResult>>> authorize() {
    CARREL_CO_CHECK(tool_session_.parts().tokens.recheck(*call_.who));
    if (name_ == kDispatchTool) CARREL_CO_CHECK(unwrap());
    for (bool is_approved = false;;) {
      CARREL_CO_CHECK(co_await admit());
      const auto* declared = std::get_if<Tool::Declared>(&tool_->source);
      if (tool_->asks && !std::exchange(is_approved, true)) {
        CARREL_CO_TRY(std::optional<ToolResult> stopped, co_await get_approval());
        if (stopped) co_return stopped;
        continue;
      }
      if (declared == nullptr || declared->bundle == nullptr) break;
      CARREL_CO_TRY(const auto sandbox, co_await call_.sandbox());
      if (sandbox->origin().bundles.fingerprint() == catalogue_.facts().bundles->fingerprint())
        break;
    }
    if (!tool_->is_builtin() && !call_.held)
      CARREL_CO_CHECK(co_await tool_session_.make_conversation(call_.who, &catalogue_.facts()));
    CARREL_CO_CHECK(call_.state->cancellation.check());
    co_return std::nullopt;
  }

  Task<Result<ToolResult>> run() {
    if (const auto* const* builtin = std::get_if<const Builtin*>(&tool_->source))
      return (*builtin)->run(&call_);
    record("tool_call", about().add("arguments", recorded(json_text(arguments_))));
    if (const auto* served = std::get_if<Tool::Served>(&tool_->source))
      return run_server_tool(&call_, *served, std::move(arguments_));
    const Tool::Declared& declared = std::get<Tool::Declared>(tool_->source);
    if (declared.bundle != nullptr) return run_bundle_tool(&call_, declared, std::move(arguments_));
    if (declared.tool->kind == DeclaredTool::Kind::http)
      return run_http_tool(&call_, declared.tool, std::move(arguments_));
    return tool_session_.turn_hooks().answer(id_, name_, std::move(arguments_),
                                             &call_.state->cancellation);
  }

  std::string_view kind() const { return tool_ != nullptr ? tool_->kind() : "none"; }

  Details about() const {
    return Details()
        .add("call", id_)
        // An unknown tool's name is arbitrary input, so it is shortened.
        .add("tool", tool_ != nullptr ? name_ : recorded(name_))
        .add("kind", kind())
        .add("via", frontend_name(tool_session_.frontend()))
        .append(asked_by(*call_.who));
  }

  // Without a conversation there is no audit trail, so calls of tools that are not built in, which
  // would leave no other trace, go to the daemon's log.
  void record(std::string_view type, const Details& details, std::string refusal = {}) const {
    const ConversationKey key = tool_session_.key(*call_.who);
    EventLog& event_log = tool_session_.parts().event_log;
    if (tool_session_.target().for_agent) {
      event_log.record_shared(key, type, details);
    } else if (!refusal.empty()) {
      event_log.record_foldable(key, type, details, std::move(refusal));
    } else {
      event_log.record(key, type, details);
    }
    if (!tool_session_.has_trail() && kind() != "builtin")
      log_info(type, Details().add("tenant", key.tenant).append(details));
  }

  // A built-in tool's input and output stay out of the audit trail, like those of a command.
  void record_result(const CallOutcome& outcome) const {
    const Result<ToolResult>& result = outcome.result;
    std::string_view word = result && !result->is_error ? "ok" : "error";
    if (outcome.is_refusal) word = result ? "denied" : "refused";
    if (call_.state->cancellation.cancelled()) word = "cancelled";
    Details details =
        about()
            .add("result", word)
            .add("duration_ms", (Clock::now() - began_) / std::chrono::milliseconds(1));
    if (!result)
      details.add("code", code_name(result.error().code))
          .add("error", recorded(result.error().message));
    if (result && !outcome.is_refusal && !tool_->is_builtin())
      details.add("output", recorded(plain_text(*result)));
    tool_session_.parts().metrics.count(kToolCalls,
                                        concat("kind=\"", kind(), "\",result=\"", word, "\""));
    record("tool_result", details,
           word == "refused" ? concat(caller_name(*call_.who), " ", recorded(name_), " ",
                                      recorded(result.error().message))
                             : "");
  }

  ToolCall& call_;
  ToolSession& tool_session_;
  std::string name_;
  json::value arguments_;
  std::string id_ = random_id();
  Clock::time_point began_ = Clock::now();
  bool is_nested_ = false;
  Catalogue catalogue_;
  const Tool* tool_ = nullptr;
};

}  // namespace

Task<CallOutcome> call_tool(ToolCall* call, std::string name, json::value arguments) {
  CallPipeline pipeline(*call, std::move(name), std::move(arguments));
  co_return co_await pipeline.go();
}

}  // namespace carrel::tools

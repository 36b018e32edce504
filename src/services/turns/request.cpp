#include "services/turns/request.h"

#include "lib/base/text.h"
#include "model/conversation/conversation.h"
#include "model/environment/command.h"

namespace carrel::turns {
namespace {

using Type = Parameter::Type;

constexpr size_t kLongestActivationId = 200;

constexpr Parameter kActivationId{
    "activation_id", Type::string, false,
    "Sent again, it gives the stored outcome and runs nothing, unless that was retryable."};
constexpr Parameter kInteractive{
    "interactive", Type::boolean, false,
    "Let requests wait for an approval. Otherwise they are denied at once."};
constexpr Parameter kTimeout{"timeout_ms", Type::integer, false,
                             "In place of budget.time. Only an admin may raise it.", 1};
constexpr Parameter kMaxTokens{"max_tokens",
                               Type::integer,
                               false,
                               "In place of budget.tokens. Only an admin may raise it.",
                               1,
                               kLargestSafeInteger};
constexpr Parameter kResult{"result", Type::any, true, "Text, or any other JSON value but null."};
constexpr Parameter kIsError{"is_error", Type::boolean, false,
                             "The tool failed, and the result says how."};

constexpr auto kActivationFields = std::to_array<Parameter>({
    {"conversation", Type::string, false, "Its id. Over HTTP, the path gives it."},
    {"environment", Type::string, false, "A stored environment's name."},
    {"prompt", Type::string, false, "What the user says. Give this or resume."},
    {"resume", Type::object, false,
     "The answer to a pending call: `call`, `result`, and perhaps `is_error`."},
    {"instructions", Type::string, false, "For this turn only."},
    kActivationId,
    {"harness", Type::string, false, "In place of the environment's."},
    {"model", Type::string, false,
     "In place of model.name. If the environment has a [model], only an admin may."},
    {"check", Type::string, false,
     "A command that is run in the sandbox afterwards. The turn completes only if it passes."},
    {"check_retries", Type::integer, false,
     "How often a failed check's output goes back to the agent.", 0, kMostCheckRetries},
    {"cwd", Type::string, false,
     "Where the harness and the check start. Default: the image's directory, or /workspace."},
    {"env", Type::string_map, false, "Variables for the harness and the check."},
    kInteractive,
    kTimeout,
    kMaxTokens,
});
constexpr std::array kResultFields{kResult,      kIsError, kActivationId,
                                   kInteractive, kTimeout, kMaxTokens};
constexpr std::array kResumeFields{
    Parameter{"call", Type::string, true, "As the outcome's `pending` gave it."}, kResult,
    kIsError};

std::unexpected<Error> contradicts(std::string_view field, const std::string& given,
                                   const std::string& known) {
  return fail(
      Code::invalid_request,
      concat("the request has the ", field, " ", quote(given), ", and is sent for ", quote(known)),
      "give it once");
}

}  // namespace

Parameters activation_fields() { return kActivationFields; }
Parameters result_fields() { return kResultFields; }

Result<> take_fields(const Arguments& fields, TurnRequest& request) {
  Target& target = request.target;
  if (const auto id = fields.optional_text("conversation")) {
    if (target.conversation && target.conversation != id)
      return contradicts("conversation", *id, *target.conversation);
    target.conversation = id;
  }
  if (const auto name = fields.optional_text("environment")) {
    CARREL_CHECK(check_environment_name(*name));
    const auto* named = std::get_if<std::string>(&target.environment);
    const auto* file = std::get_if<EnvironmentFile>(&target.environment);
    if (file != nullptr || (named != nullptr && *named != *name))
      return contradicts("environment", *name, file != nullptr ? file->path : *named);
    target.environment = *name;
  }
  if (fields.has("resume")) {
    CARREL_TRY(const Arguments resume,
               Arguments::check("resume", kResumeFields, fields.value("resume")));
    request.resume = {resume.text("call"), resume.value("result"), resume.flag("is_error")};
  }
  // An empty id would mean "run again every time", which a sender of an id does not want.
  if (fields.has("activation_id") && fields.text("activation_id").empty())
    return fail(Code::invalid_request, "'activation_id' is empty",
                "give each activation an id of its own, or leave it out");
  request.prompt = fields.optional_text("prompt");
  request.instructions = fields.text("instructions");
  request.activation_id = fields.text("activation_id");
  request.harness = fields.optional_text("harness").value_or(request.harness);
  request.model = fields.optional_text("model").value_or(request.model);
  request.timeout_ms = fields.number("timeout_ms", request.timeout_ms);
  request.max_tokens = fields.number("max_tokens", request.max_tokens);
  if (fields.has("check")) request.check = fields.text("check");
  if (fields.has("check_retries")) request.check_retries = fields.number("check_retries", 0);
  if (fields.has("cwd")) {
    target.directory = fields.text("cwd");
    CARREL_CHECK(check_path(target.directory));
  }
  for (const auto& [name, value] : fields.pairs("env")) {
    CARREL_CHECK(check_variable(name, value));
    target.variables.push_back(concat(name, "=", value));
  }
  target.interactive = target.interactive || fields.flag("interactive");
  return {};
}

Result<> check_request(const TurnRequest& request) {
  const auto refuse = [](std::string message, std::string hint) {
    return fail(Code::invalid_request, std::move(message), std::move(hint));
  };
  if (request.prompt.has_value() == request.resume.has_value())
    return refuse("the request needs exactly one of 'prompt' and 'resume'",
                  R"(for example: {"conversation": "c1", "prompt": "Fix the test."})");
  if (request.prompt && trim(*request.prompt).empty())
    return refuse("the prompt is empty", "say what the agent is to do");
  if (request.prompt && !is_utf8(*request.prompt))
    return refuse("the prompt is not UTF-8",
                  "convert it, or copy the file into the sandbox and name it");
  const size_t size =
      request.prompt ? request.prompt->size() : json_text(request.resume->result).size();
  if (size + request.instructions.size() > kLongestPrompt)
    return fail(Code::too_large,
                concat("the ", request.prompt ? "prompt" : "result", " is over the limit of 1 MiB"),
                "copy it into the sandbox as a file, and name that");
  if (request.resume && !request.instructions.empty())
    return refuse("'instructions' go with a prompt, not with 'resume'",
                  "put what the agent must know into the result");
  if (request.target.conversation)
    CARREL_CHECK(ConversationId::parse(*request.target.conversation));
  if (!request.target.conversation && (request.resume || !request.activation_id.empty()))
    return refuse(concat(request.resume ? "'resume'" : "'activation_id'", " needs a conversation"),
                  "add 'conversation'; nothing is stored without one");
  if (request.activation_id.size() > kLongestActivationId ||
      has_control_character(request.activation_id))
    return refuse("'activation_id' is not an id", "use 1 to 200 bytes without control characters");
  if (request.check) CARREL_CHECK(validate_check_command(*request.check));
  if (request.check_retries > uint64_t{kMostCheckRetries})
    return refuse(concat("a check can be tried again at most ", kMostCheckRetries, " times"),
                  "give a smaller number");
  CARREL_CHECK(check_process_settings(request.target));
  return request.model.empty() ? Result<>() : check_model_name(request.model);
}

}  // namespace carrel::turns

#include "turns/model_api.h"

#include <algorithm>

#include "base/text.h"
#include "core/last_words.h"
#include "core/tool_settings.h"

namespace carrel::turns {
namespace {

constexpr size_t kBytesInToken = 4;
constexpr size_t kShownOfRefusal = 600;

struct ModelRoute {
  ModelApi api;
  std::string_view method;
  // A glob.
  std::string_view path;
  Errand errand;
};

constexpr auto kModelRoutes = std::to_array<ModelRoute>({
    {ModelApi::anthropic, "POST", "/v1/messages", Errand::generate},
    {ModelApi::anthropic, "POST", "/v1/messages/count_tokens", Errand::look_up},
    {ModelApi::anthropic, "GET", "/v1/models*", Errand::look_up},
    {ModelApi::openai, "POST", "/v1/responses", Errand::generate},
    {ModelApi::openai, "POST", "/v1/responses/compact", Errand::generate},
    {ModelApi::openai, "POST", "/v1/chat/completions", Errand::generate},
    {ModelApi::openai, "GET", "/v1/models*", Errand::look_up},
    {ModelApi::gemini, "POST", "/v1*/models/*:streamGenerateContent", Errand::generate},
    {ModelApi::gemini, "POST", "/v1*/models/*:generateContent", Errand::generate},
    {ModelApi::gemini, "POST", "/v1*/models/*:countTokens", Errand::look_up},
    {ModelApi::gemini, "GET", "/v1beta/models*", Errand::look_up},
});

void gather_names(const json::value& tools, std::vector<std::string>& names) {
  if (const json::array* list = tools.if_array()) {
    for (const json::value& each : *list) gather_names(each, names);
  }
  const json::object* tool = tools.if_object();
  if (tool == nullptr) return;
  if (const json::string* name = string_at(tool, "name")) names.emplace_back(*name);
  for (const std::string_view key : {"tools", "function", "functionDeclarations"}) {
    if (const json::value* inner = tool->if_contains(key)) gather_names(*inner, names);
  }
}

std::string comparable(std::string_view name) {
  std::string plain = lower_case(name);
  std::ranges::replace(plain, '-', '_');
  return plain;
}

std::optional<uint64_t> sum_of(const json::object* usage,
                               std::initializer_list<std::string_view> keys) {
  std::optional<uint64_t> sum;
  for (const std::string_view key : keys) {
    const json::value* count = usage->if_contains(key);
    if (count != nullptr && count->is_int64() && count->get_int64() >= 0)
      sum = sum.value_or(0) + std::min<uint64_t>(count->get_int64(), UINT32_MAX);
  }
  return sum;
}

size_t size_of_texts(const json::value& value) {
  size_t size = value.is_string() ? value.get_string().size() : 0;
  if (const json::array* list = value.if_array()) {
    for (const json::value& each : *list) size += size_of_texts(each);
  }
  if (const json::object* members = value.if_object()) {
    for (const auto& [key, member] : *members)
      size += key == "id" || key == "model" || key == "type" || key == "object"
                  ? 0
                  : size_of_texts(member);
  }
  return size;
}

const json::object* first_of(const json::object* holder, std::string_view key) {
  const json::array* list = array_at(holder, key);
  return list != nullptr && !list->empty() ? list->front().if_object() : nullptr;
}

}  // namespace

std::optional<Errand> errand_of(ModelApi api, std::string_view method, std::string_view path) {
  // A server could take these for a way to another route.
  if (path.contains("..") || path.contains("//") ||
      path.find_first_of("%\\#;") != std::string_view::npos)
    return std::nullopt;
  for (const ModelRoute& route : kModelRoutes) {
    if (route.api == api && route.method == method &&
        matches_any(std::array{std::string(route.path)}, std::string(path)))
      return route.errand;
  }
  return std::nullopt;
}

std::string upstream_url(std::string_view base, std::string_view target) {
  while (base.ends_with('/')) base.remove_suffix(1);
  const auto is_version = [](std::string_view part) {
    return part.size() >= 2 && part[0] == 'v' && part[1] >= '0' && part[1] <= '9';
  };
  const std::vector<std::string_view> parts = split(base, '/');
  if (parts.size() > 2 && std::any_of(parts.begin() + 2, parts.end(), is_version))
    target.remove_prefix(target.find('/', 1));
  return concat(base, target);
}

std::pair<std::string, std::string> key_header(ModelApi api, const std::string& key) {
  if (api == ModelApi::openai) return {"authorization", "Bearer " + key};
  return {api == ModelApi::anthropic ? "x-api-key" : "x-goog-api-key", key};
}

std::vector<std::string> tools_offered(const json::value& body) {
  std::vector<std::string> names;
  if (const json::array* tools = array_at(body.if_object(), "tools")) gather_names(*tools, names);
  if (const json::array* items = array_at(body.if_object(), "input")) {
    for (const json::value& item : *items) {
      if (text_at(item.if_object(), "type") == "additional_tools") gather_names(item, names);
    }
  }
  return names;
}

std::vector<std::string> tools_left_out(std::span<const std::string> wanted,
                                        std::span<const std::string> offered) {
  std::set<std::string> endings;
  for (const std::string& name : offered) {
    const std::string plain = comparable(name);
    endings.insert(plain);
    if (const size_t mark = plain.find("carrel_"); mark != std::string::npos) {
      endings.insert(plain.substr(mark + sizeof "carrel"));
      if (plain.substr(mark).starts_with("carrel__"))
        endings.insert(plain.substr(mark + sizeof "carrel_"));
    }
  }
  std::vector<std::string> left_out;
  std::ranges::copy_if(wanted, std::back_inserter(left_out), [&](const std::string& name) {
    return !endings.contains(comparable(name));
  });
  return left_out;
}

bool carries(const json::value& body, std::string_view mark, std::string_view text) {
  if (const json::string* string = body.if_string())
    return std::string_view(*string).contains(mark) && std::string_view(*string).contains(text);
  if (const json::array* list = body.if_array())
    return std::ranges::any_of(*list,
                               [&](const json::value& each) { return carries(each, mark, text); });
  return body.is_object() && std::ranges::any_of(body.get_object(), [&](const auto& member) {
           return carries(member.value(), mark, text);
         });
}

bool is_passing_status(int status) {
  return status == 408 || status == 429 || (status >= 500 && status != 501);
}

Failure refusal_by_model(int status, std::string_view body) {
  const Result<json::value> parsed = parse_json(body, "");
  const json::value* said = parsed ? &*parsed : nullptr;
  if (said != nullptr && said->is_array() && !said->get_array().empty())
    said = &said->get_array().front();
  std::string words =
      text_at(object_at(said != nullptr ? said->if_object() : nullptr, "error"), "message");
  if (words.empty()) words = trim(body);
  const bool is_passing = is_passing_status(status);
  return {{Code::model_error,
           concat("the model answered with status ", status, words.empty() ? "" : ": ",
                  printable(excerpt(words, kShownOfRefusal))),
           is_passing                       ? "try again later"
           : status == 401 || status == 403 ? "check the key"
                                            : "check the model's url and name"},
          is_passing};
}

void AnswerReader::feed(std::string_view bytes) {
  if (!is_stream_) {
    if (body_.size() <= kLargestJson) body_ += bytes;
    return;
  }
  for (const std::string& data : events_.feed(bytes).value_or(std::vector<std::string>())) {
    if (trim(data) == "[DONE]") is_whole_ = true;
    if (const Result<json::value> message = parse_json(to_utf8(data), "")) take(*message);
  }
}

void AnswerReader::finish() {
  if (is_stream_) return feed("\n\n");
  const Result<json::value> message = parse_json(to_utf8(body_), "");
  is_whole_ = message && message->is_structured();
  if (is_whole_) take(*message);
}

void AnswerReader::take_usage(const json::object* usage) {
  if (usage == nullptr) return;
  const auto input =
      sum_of(usage, {"input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens",
                     "prompt_tokens", "promptTokenCount"});
  const auto output = sum_of(
      usage, {"output_tokens", "completion_tokens", "candidatesTokenCount", "thoughtsTokenCount"});
  // Each report is a running total.
  input_ = std::max(input_, input);
  output_ = std::max(output_, output);
}

void AnswerReader::take_ending(const std::string& reason) {
  constexpr auto kRefusals =
      std::to_array<std::string_view>({"refusal", "content_filter", "SAFETY", "PROHIBITED_CONTENT",
                                       "BLOCKLIST", "SPII", "RECITATION"});
  // Some servers that speak OpenAI's API have words of their own for the end of a text.
  constexpr auto kGoodEndings =
      std::to_array<std::string_view>({"end_turn", "tool_use", "stop_sequence", "stop",
                                       "tool_calls", "function_call", "eos", "eos_token", "end"});
  if (reason.empty()) return;
  is_whole_ = true;
  const std::string word = lower_case(reason);
  if (std::ranges::count(kRefusals, reason) > 0) {
    failure_ = {{Code::model_refused, concat("the model refused to answer (", reason, ")"),
                 "change the request"},
                false};
  } else if (std::ranges::count(kGoodEndings, word) == 0) {
    const bool met_limit =
        word.contains("length") || word.contains("tokens") || word.contains("window");
    shortfall_ = {{Code::model_error,
                   concat("the model stopped before it had finished its answer, for the reason ",
                          quote(excerpt(reason, kShownOfRefusal))),
                   met_limit ? "give the agent less to do at once" : "try again"},
                  !met_limit};
  }
}

// The APIs' members do not clash, so one reading serves them all.
void AnswerReader::take(const json::value& message) {
  if (const json::array* pieces = message.if_array()) {
    for (const json::value& piece : *pieces) take(piece);
  }
  const json::object* members = message.if_object();
  const json::object* response = object_at(members, "response");
  const std::string type = text_at(members, "type");
  text_size_ += size_of_texts(message);
  for (const json::object* holder : {members, object_at(members, "message"), response})
    take_usage(object_at(holder, "usage"));
  take_usage(object_at(members, "usageMetadata"));
  if (type == "message_stop" || type == "response.completed") is_whole_ = true;
  if (type == "response.incomplete") take_ending("incomplete");
  take_ending(text_at(members, "stop_reason") +
              text_at(object_at(members, "delta"), "stop_reason"));
  take_ending(text_at(first_of(members, "choices"), "finish_reason") +
              text_at(first_of(members, "candidates"), "finishReason"));
  take_ending(
      text_at(object_at(response != nullptr ? response : members, "incomplete_details"), "reason"));
  if (type == "response.refusal.done" ||
      string_at(object_at(members, "promptFeedback"), "blockReason") != nullptr)
    take_ending("refusal");
  const json::object* error = object_at(response != nullptr ? response : members, "error");
  if (error == nullptr && type == "error") error = members;
  if (error == nullptr) return;
  const std::string kind =
      text_at(error, "type") + text_at(error, "code") + text_at(error, "status");
  const bool is_passing = !lower_case(kind).contains("invalid") &&
                          !kind.contains("context_length") && !kind.contains("quota");
  failure_ = {{Code::model_error,
               "the model broke off with an error: " +
                   printable(excerpt(text_at(error, "message"), kShownOfRefusal)),
               is_passing ? "try again later" : "change the request"},
              is_passing};
}

// A server that reports none must not make a budget meaningless.
Usage AnswerReader::usage() const {
  const bool knows_output = output_ && is_whole_;
  return {
      input_.value_or(request_size_ / kBytesInToken),
      knows_output ? *output_ : std::max<uint64_t>(output_.value_or(0), text_size_ / kBytesInToken),
      1, !input_ || !knows_output};
}

}  // namespace carrel::turns

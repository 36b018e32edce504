#include "services/turns/model/answer_reader.h"

#include <algorithm>

#include "lib/base/text.h"
#include "model/text/excerpt.h"

namespace carrel::turns {
namespace {

constexpr size_t kBytesInToken = 4;
constexpr size_t kShownOfRefusal = 600;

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

bool is_passing_status(int64_t status) {
  return status == 408 || status == 429 || (status >= 500 && status != 501);
}

std::string kind_of(const json::object* error) {
  return lower_case(text_at(error, "type") + text_at(error, "code") + text_at(error, "status"));
}

// For an error within an answer whose status was a success.
bool is_passing_error(const json::object* error) {
  // Google and OpenRouter give the status that the error would have had.
  const json::value* status = error != nullptr ? error->if_contains("code") : nullptr;
  if (status != nullptr && status->is_int64() && status->get_int64() >= 400 &&
      status->get_int64() < 600)
    return is_passing_status(status->get_int64());
  constexpr auto kLasting = std::to_array<std::string_view>(
      {"invalid", "context_length", "quota", "authentication", "permission", "not_found", "billing",
       "too_large", "policy"});
  return std::ranges::none_of(
      kLasting, [kind = kind_of(error)](std::string_view word) { return kind.contains(word); });
}

}  // namespace

Failure refusal_by_model(int status, std::string_view body) {
  const Result<json::value> parsed = parse_json(body, "");
  const json::value* said = parsed ? &*parsed : nullptr;
  if (said != nullptr && said->is_array() && !said->get_array().empty())
    said = &said->get_array().front();
  const json::object* error = object_at(said != nullptr ? said->if_object() : nullptr, "error");
  std::string words = text_at(error, "message");
  if (words.empty()) words = trim(body);
  // OpenAI gives an account without credit the status of a rate limit.
  const bool lacks_credit = status == 402 || kind_of(error).contains("insufficient_quota");
  // Google asks for a wait of seconds even when a daily quota is used up.
  const bool is_daily_quota = status == 429 && body.contains("PerDay");
  const bool is_passing = is_passing_status(status) && !lacks_credit && !is_daily_quota;
  return {{Code::model_error,
           concat("the model answered with status ", status, words.empty() ? "" : ": ",
                  printable(data_excerpt(words, kShownOfRefusal))),
           is_passing       ? "try again later"
           : lacks_credit   ? "add credit to the account"
           : is_daily_quota ? "today's quota is used up; raise it, or use another model"
           : status == 401 || status == 403 || words.contains("API key") ? "check the key"
           : status == 400 || status == 413 ? "the same request would fail again; check the "
                                              "model's name, or give the agent less at once"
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
  if (is_stream_) {
    feed("\n\n");
  } else if (const auto message = parse_json(to_utf8(body_), "");
             message && message->is_structured()) {
    is_whole_ = true;
    take(*message);
  }
  is_empty_ = is_whole_ && has_known_shape_ && !has_result() && !may_be_empty_ && !shortfall_;
  if (is_empty_)
    shortfall_ = {{Code::model_error, "the model's answer was empty", "try again"}, true};
}

bool AnswerReader::is_foreign() const { return trim(body_).starts_with('<'); }

void AnswerReader::take_blocks(const json::array* blocks) {
  if (blocks == nullptr) return;
  has_known_shape_ = true;
  for (const json::value& block : *blocks) take_block(block.if_object());
}

// One of Anthropic's blocks, OpenAI's items or Google's parts.
void AnswerReader::take_block(const json::object* block) {
  if (block == nullptr) return;
  const std::string type = text_at(block, "type");
  if (type.contains("thinking") || type.contains("reasoning") || flag_at(block, "thought")) {
    has_thought_ = true;
  } else if (type == "message") {
    take_blocks(array_at(block, "content"));
  } else if (const json::string* text = string_at(block, "text")) {
    has_text_ = has_text_ || !text->empty();
  } else if (type.empty() ? block->size() > block->count("thoughtSignature")
                          : !type.ends_with("_delta")) {
    has_call_ = true;
  }
}

void AnswerReader::take_content(const json::object* message) {
  const std::string type = text_at(message, "type");
  take_blocks(array_at(message, "content"));
  take_blocks(array_at(message, "output"));
  take_blocks(array_at(object_at(message, "message"), "content"));
  take_blocks(array_at(object_at(message, "response"), "output"));
  take_block(object_at(message, "content_block"));
  take_block(object_at(message, "item"));
  if (type == "content_block_delta") take_block(object_at(message, "delta"));
  if (type == "response.output_text.delta" && !text_at(message, "delta").empty()) has_text_ = true;

  const json::object* candidate = first_of(message, "candidates");
  const json::object* choice = first_of(message, "choices");
  has_known_shape_ = has_known_shape_ || candidate != nullptr || choice != nullptr;
  take_blocks(array_at(object_at(candidate, "content"), "parts"));
  for (const json::object* said : {object_at(choice, "delta"), object_at(choice, "message")}) {
    take_blocks(array_at(said, "content"));
    has_text_ = has_text_ || !text_at(said, "content").empty();
    has_thought_ =
        has_thought_ || !(text_at(said, "reasoning_content") + text_at(said, "reasoning")).empty();
    has_call_ = has_call_ || first_of(said, "tool_calls") != nullptr ||
                object_at(said, "function_call") != nullptr;
  }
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
  // Some OpenAI-compatible servers use their own finish reasons for a normal end.
  constexpr auto kGoodEndings =
      std::to_array<std::string_view>({"end_turn", "tool_use", "stop_sequence", "stop",
                                       "tool_calls", "function_call", "eos", "eos_token", "end"});
  if (reason.empty()) return;
  is_whole_ = has_ending_ = true;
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
                          quote(data_excerpt(reason, kShownOfRefusal))),
                   met_limit ? "give the agent less to do at once" : "try again"},
                  !met_limit};
  }
}

// The three APIs' field names do not clash, so one parser handles them all.
void AnswerReader::take(const json::value& message) {
  if (const json::array* pieces = message.if_array()) {
    for (const json::value& piece : *pieces) take(piece);
  }
  const json::object* members = message.if_object();
  const json::object* response = object_at(members, "response");
  const std::string type = text_at(members, "type");
  text_size_ += size_of_texts(message);
  take_content(members);
  for (const json::object* holder : {members, object_at(members, "message"), response})
    take_usage(object_at(holder, "usage"));
  take_usage(object_at(members, "usageMetadata"));
  if (type == "message_stop" || type == "response.completed") is_whole_ = has_ending_ = true;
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
  take_error(response != nullptr ? response : members);
}

void AnswerReader::take_error(const json::object* message) {
  const json::object* error = object_at(message, "error");
  if (error == nullptr && text_at(message, "type") == "error") error = message;
  // Some servers give only a sentence.
  const std::string words = text_at(error, "message") + text_at(message, "error");
  if (error == nullptr && words.empty() && text_at(message, "status") != "failed") return;
  const bool is_passing = is_passing_error(error);
  failure_ = {
      {Code::model_error,
       "the model broke off with an error: " + printable(data_excerpt(words, kShownOfRefusal)),
       is_passing ? "try again later" : "change the request"},
      is_passing};
}

// Estimates usage that the server did not report, so that the token budget still applies.
Usage AnswerReader::usage() const {
  const bool knows_output = output_ && is_whole_;
  return {
      input_.value_or(request_size_ / kBytesInToken),
      knows_output ? *output_ : std::max<uint64_t>(output_.value_or(0), text_size_ / kBytesInToken),
      1, !input_ || !knows_output};
}

}  // namespace carrel::turns

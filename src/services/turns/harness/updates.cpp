#include "services/turns/harness/updates.h"

#include <algorithm>

#include "lib/base/text.h"
#include "model/text/excerpt.h"

namespace carrel::turns {
namespace {

constexpr size_t kLongestReported = 2048;
constexpr size_t kMostOpenCalls = 1024;

// Each harness reports a tool's output in a different field.
void gather_output(const json::object& update, std::string& output) {
  const json::object* meta = object_at(&update, "_meta");
  const std::string piece = text_at(object_at(meta, "terminal_output"), "data") +
                            text_at(object_at(meta, "terminal_output_delta"), "data");
  if (output.size() <= kLongestReported) output += excerpt(piece, kLongestReported + 1);
  std::string whole =
      text_at(&update, "rawOutput") + text_at(object_at(&update, "rawOutput"), "output");
  if (const json::array* blocks = array_at(&update, "content");
      blocks != nullptr && whole.empty()) {
    for (const json::value& block : *blocks)
      whole += text_at(object_at(block.if_object(), "content"), "text");
  }
  if (!whole.empty()) output = excerpt(whole, kLongestReported);
}

}  // namespace

bool UpdateReader::is_gateways(std::string_view title) const {
  if (!title.starts_with(prefix_)) return false;
  title.remove_prefix(prefix_.size());
  return std::ranges::count(gateway_tools_, title.substr(0, title.find_first_of(" ("))) > 0;
}

void UpdateReader::take(const json::object& update) {
  const std::string kind = text_at(&update, "sessionUpdate");
  if (kind == "tool_call") end_message();
  if (kind == "tool_call" || kind == "tool_call_update") return take_call(update);
  const std::string words = text_at(object_at(&update, "content"), "text");
  const bool is_note = has_had_error_ && std::ranges::count(retry_notes_, trim(words)) > 0;
  if (words.empty() || drops_text_ || is_note) return;
  // Words from before a retry can arrive after the model's new answer has begun.
  const std::string id = text_at(&update, "messageId");
  if (std::exchange(message_id_, id) != id && has_had_error_) end_message();
  if (kind == "agent_message_chunk") log_.add_words("text", words, message_);
  if (kind == "agent_thought_chunk") log_.add_words("thought", words, message_);
}

void UpdateReader::take_call(const json::object& update) {
  if (calls_.size() >= kMostOpenCalls) calls_.clear();
  const std::string id = data_excerpt(text_at(&update, "toolCallId"), 200);
  if (text_at(&update, "sessionUpdate") != "tool_call" && !calls_.contains(id)) return;
  Call& call = calls_[id];
  if (const std::string title = text_at(&update, "title"); !title.empty() && !call.is_announced)
    call.title = data_excerpt(title, kLongestReported);
  if (const json::object* input = object_at(&update, "rawInput");
      input != nullptr && !input->empty())
    call.arguments = excerpt(json_text(*input), kLongestReported);
  if (is_gateways(call.title)) return void(calls_.erase(id));
  gather_output(update, call.output);
  const std::string status = text_at(&update, "status");
  json::object about{{"call", id}, {"tool", masked(call.title)}, {"kind", "harness"}};
  // Some harnesses give the arguments only in a later update.
  const bool is_known = status == "pending"
                            ? string_at(object_at(&update, "rawInput"), "command") != nullptr
                            : !status.empty() || !call.arguments.empty();
  if (is_known && !std::exchange(call.is_announced, true)) {
    json::object announced = about;
    announced["arguments"] = call.arguments;
    log_.add("tool_call", std::move(announced));
  }
  if (status != "completed" && status != "failed") return;
  about["result"] = status == "completed" ? "ok" : "error";
  about["duration_ms"] = (Clock::now() - call.began) / std::chrono::milliseconds(1);
  about["output"] = excerpt(call.output, kLongestReported);
  log_.add("tool_result", std::move(about));
  calls_.erase(id);
}

}  // namespace carrel::turns

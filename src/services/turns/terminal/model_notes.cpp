#include "services/turns/terminal/model_notes.h"

#include <algorithm>

#include "lib/base/text.h"

namespace carrel::turns {
namespace {

constexpr size_t kMostWaitingNotes = 20;
constexpr size_t kMostPlacedNotes = 500;

template <class Value>
auto* messages_in(Value& body) {
  auto* members = body.if_object();
  for (const std::string_view key : {"messages", "input", "contents"}) {
    if (members != nullptr && members->contains(key)) return members->at(key).if_array();
  }
  return decltype(body.if_array())();
}

std::string role_of(const json::value& message) { return text_at(message.if_object(), "role"); }

// Some APIs allow instructions only at the end, or before an answer, so a note goes before those.
std::optional<size_t> last_said(const json::array& messages) {
  for (size_t i = messages.size(); i-- > 0;) {
    if (role_of(messages[i]) != "system" && role_of(messages[i]) != "developer") return i;
  }
  return std::nullopt;
}

// A harness sends its last message in another shape than the earlier ones, for the vendor's cache,
// and may shorten an old result. So a result is known by its call's id, and a prompt by its text.
void gather_words(const json::value& value, std::string& ids, std::string& texts) {
  if (value.is_string()) texts += std::string_view(value.get_string());
  if (const json::array* items = value.if_array()) {
    for (const json::value& each : *items) gather_words(each, ids, texts);
  }
  const json::object* members = value.if_object();
  for (const std::string_view key : {"tool_use_id", "tool_call_id", "call_id", "id", "name"})
    ids += text_at(members, key);
  for (const std::string_view key : {"content", "text", "parts", "functionResponse"}) {
    if (members != nullptr && members->contains(key)) gather_words(members->at(key), ids, texts);
  }
}

std::string hash_of_message(const json::value& message) {
  std::string ids;
  std::string texts;
  gather_words(message, ids, texts);
  return stable_hash(ids.empty() ? texts : ids);
}

}  // namespace

json::value ModelNotes::message_of(std::string_view text) const {
  const std::string whole = to_utf8(
      concat("<carrel>\nThis is from Carrel, which runs your sandbox, and not from the user.\n",
             text, "\n</carrel>"));
  json::object message;
  message["role"] = "user";
  if (api_ == ModelApi::gemini)
    message["parts"].emplace_array().emplace_back(json::object()).get_object()["text"] = whole;
  if (api_ != ModelApi::gemini) message["content"] = whole;
  return message;
}

void ModelNotes::add(std::string text) {
  if (waiting_.size() < kMostWaitingNotes && std::ranges::count(waiting_, text) == 0)
    waiting_.push_back(std::move(text));
}

void ModelNotes::insert_into(json::value& body) {
  json::array* messages = messages_in(body);
  const std::optional<size_t> last = messages != nullptr ? last_said(*messages) : std::nullopt;
  if (!last) return;
  if (!waiting_.empty() && role_of((*messages)[*last]) != "assistant") {
    Placed next{*last, hash_of_message((*messages)[*last]), join(waiting_, "\n"), waiting_};
    std::erase_if(
        placed_, [&](const Placed& each) { return each.hash == next.hash && !each.notes.empty(); });
    placed_.push_back(std::move(next));
    if (placed_.size() > kMostPlacedNotes) placed_.pop_front();
  }
  json::array all;
  bool is_briefed = false;
  for (size_t i = 0; i < messages->size(); ++i) {
    json::value& message = (*messages)[i];
    if (role_of(message) == "user" && !std::exchange(is_briefed, true))
      all.push_back(message_of(briefing_));
    const std::string hash =
        std::ranges::count(placed_, i, &Placed::index) > 0 ? hash_of_message(message) : "";
    all.push_back(std::move(message));
    for (const Placed& each : placed_) {
      if (each.index == i && each.hash == hash) all.push_back(message_of(each.text));
    }
  }
  *messages = std::move(all);
}

void ModelNotes::settle(const json::value& body) {
  const json::array* messages = messages_in(body);
  if (messages == nullptr) return;
  const std::optional<size_t> last = last_said(*messages);
  for (Placed& each : placed_) {
    if (each.index != last || each.hash != hash_of_message((*messages)[each.index])) continue;
    for (const std::string& note : std::exchange(each.notes, {})) std::erase(waiting_, note);
  }
}

Prompt last_prompt_of(const json::value& body) {
  const json::array* messages = messages_in(body);
  const std::optional<size_t> last = messages != nullptr ? last_said(*messages) : std::nullopt;
  if (!last || role_of((*messages)[*last]) != "user") return {};
  const json::object* message = (*messages)[*last].if_object();
  std::string prompt = text_at(message, "content");
  const json::array* parts = array_at(message, message->contains("parts") ? "parts" : "content");
  for (size_t i = 0; parts != nullptr && i < parts->size(); ++i) {
    // Harnesses put their own additions in tags.
    const std::string text = text_at((*parts)[i].if_object(), "text");
    if (!text.empty() && !trim(text).starts_with('<')) prompt = text;
  }
  // Claude Code asks for a guess at the next prompt in this way.
  return {*last, prompt.starts_with("[SUGGESTION MODE") ? "" : prompt};
}

}  // namespace carrel::turns

#pragma once

#include <deque>

#include "lib/json/json.h"
#include "model/environment/agent_settings.h"

namespace carrel::turns {

// Carrel's messages to a model whose harness Carrel does not drive. They are added to its requests,
// because no harness accepts a message from outside while its own interface runs. A harness does
// not keep them, so each goes into every later request too, at the same place, which also keeps the
// vendor's cache valid. Nothing here does any I/O.
class ModelNotes {
 public:
  // The briefing comes before the first message of the user's.
  ModelNotes(ModelApi api, std::string briefing) : api_(api), briefing_(std::move(briefing)) {}

  // A text that is already waiting is not added again.
  void add(std::string text);
  // Puts what is waiting after the request's last message. It goes on waiting until settle().
  void insert_into(json::value& body);
  // Call this when the model has taken a request that insert_into() has seen.
  void settle(const json::value& body);

 private:
  struct Placed {
    // The message that it follows: its index, and a hash of what it says.
    size_t index = 0;
    std::string hash;
    std::string text;
    // Those in it that are still waiting.
    std::vector<std::string> notes;
  };
  json::value message_of(std::string_view text) const;

  ModelApi api_;
  std::string briefing_;
  std::vector<std::string> waiting_;
  std::deque<Placed> placed_;
};

struct Prompt {
  // Its place among the request's messages, which tells a repeated prompt from a repeated request.
  size_t index = 0;
  std::string text;
  bool operator==(const Prompt&) const = default;
};
// What the user has typed. The text is empty if the request ends with something else.
Prompt last_prompt_of(const json::value& body);

}  // namespace carrel::turns

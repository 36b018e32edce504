#pragma once

#include <map>

#include "services/turns/turn_log.h"

namespace carrel::turns {

// Turns what a harness reports over ACP into events.
class UpdateReader {
 public:
  // Calls of `gateway_tools` are skipped, because the gateway records them itself. A harness's
  // titles for those calls start with its profile's prefix. `profile` is null for a custom command.
  UpdateReader(TurnLog& log, const json::object* profile, std::vector<std::string> gateway_tools)
      : log_(log),
        prefix_(text_at(profile, "mcp_title_prefix")),
        retry_notes_(texts_at(profile, "retry_notes")),
        gateway_tools_(std::move(gateway_tools)),
        message_(log.events().size()) {}

  void take(const json::object& update);
  // While this is set, the agent's text is dropped, because several harnesses present a model's
  // error as the model's own text.
  void drop_text(bool drops) {
    drops_text_ = drops;
    has_had_error_ = has_had_error_ || drops;
  }
  // What the agent says next is a new message.
  void end_message() { message_ = std::max<uint64_t>(message_ + 1, log_.events().size()); }

 private:
  struct Call {
    std::string title;
    std::string arguments;
    std::string output;
    bool is_announced = false;
    Clock::time_point began = Clock::now();
  };

  void take_call(const json::object& update);
  bool is_gateways(std::string_view title) const;

  TurnLog& log_;
  std::string prefix_;
  std::vector<std::string> retry_notes_;
  std::vector<std::string> gateway_tools_;
  uint64_t message_;
  // The harness's own id for the message of its latest words, if it gives one.
  std::string message_id_;
  bool drops_text_ = false;
  bool has_had_error_ = false;
  std::map<std::string, Call> calls_;
};

}  // namespace carrel::turns

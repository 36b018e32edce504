#pragma once

#include <deque>

#include "model/conversation/notice.h"
#include "services/tools/catalogue.h"

namespace carrel::turns {

// What Carrel says to the model. It goes with one prompt, and into no stored instructions.

struct Briefing {
  std::string turn;
  std::vector<Notice> notices;
  // What a new process of the harness does not remember, as transcript_of() gives it.
  std::string earlier;
  // An earlier process was ended in this sandbox, with all that it had started.
  bool was_restarted = false;
  std::string instructions;
  // The caller's command, if there is one.
  std::string check;
};
std::string briefing_text(const Briefing& briefing, const tools::Catalogue& catalogue);
// What only this turn's briefing has.
std::string briefing_mark(std::string_view turn);

// Empty for a turn that never reached a harness. `files` names the files that came after this turn,
// so that a loss can be marked, and is changed to those that it began with.
std::string transcript_of(const std::deque<json::object>& events, std::string& files);
// In place of a prompt, for a process that did not make the call which has been answered.
std::string continuation_prompt();
std::string check_prompt(std::string_view turn, std::string_view command, int status,
                         std::string_view output);
std::string account_prompt(const Denials& denials);
// A client tool's result, as the model reads it.
std::string result_text(const json::value& result);

}  // namespace carrel::turns

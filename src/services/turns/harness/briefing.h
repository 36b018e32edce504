#pragma once

#include <deque>

#include "model/conversation/notice.h"
#include "services/tools/catalogue.h"

namespace carrel::turns {

// Carrel's messages to the model. Each is sent with one prompt, never as stored instructions.

struct Briefing {
  std::string turn;
  std::vector<Notice> notices;
  // What a new process of the harness does not remember, as transcript_of() gives it.
  std::string earlier;
  // An earlier process was ended in this sandbox, with all that it had started.
  bool was_restarted = false;
  std::string instructions;
  // The caller's check command, if there is one.
  std::string check;
};
std::string briefing_text(const Briefing& briefing, const tools::Catalogue& catalogue);
// For an agent on a terminal. It holds until describe_boundary() says something else.
std::string terminal_briefing(const SandboxFacts& facts);
// A string that appears only in this turn's briefing.
std::string briefing_mark(std::string_view turn);

// A turn's events as text for a model; empty if the turn never reached a harness. On entry, `files`
// identifies the disk in use after this turn, so that a loss of files can be marked. It is set to
// the disk that this turn began with.
std::string transcript_of(const std::deque<json::object>& events, std::string& files);
// The prompt for a new harness process that resumes a turn, after an earlier process's call has
// been answered.
std::string continuation_prompt();
std::string check_prompt(std::string_view turn, std::string_view command, int status,
                         std::string_view output);
std::string account_prompt(const Denials& denials);
// A client tool's result, as the model reads it.
std::string result_text(const json::value& result);

}  // namespace carrel::turns

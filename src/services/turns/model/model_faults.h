#pragma once

#include "lib/base/system.h"
#include "services/turns/outcome.h"

namespace carrel::turns {

struct ModelReport {
  // Zero if there was no answer.
  int status = 0;
  unsigned attempts = 0;
  Usage usage;
  std::optional<Failure> failure;
  // See AnswerReader.
  std::optional<Failure> shortfall;
  bool calls_tools = false;
  // The harness, or the end of the turn, cut the request short.
  bool is_abandoned = false;
  Clock::duration duration{};
};

// Remembers how the model has failed in one turn, and decides when to give up. A main request is
// the agent's own, as against a subagent's or one for a title. Nothing here reads a clock.
class ModelFaults {
 public:
  // Records a transient fault. Returns when the current run of faults began.
  Clock::time_point take_fault(bool is_main, const Failure& fault, bool was_shown,
                               Clock::time_point now);
  // For a finished request. Returns true if the turn should end with the report's failure.
  // `retries` is the environment's model.retries.
  bool take_report(bool is_main, const ModelReport& report, std::optional<unsigned> retries,
                   Clock::time_point now);

  // The latest failure of a main request, unless a good answer has come since.
  const std::optional<Failure>& latest() const { return latest_; }
  // In this run, a fault came after part of its answer had reached the harness.
  bool has_shown_fault() const { return run_ && run_->was_shown; }
  bool awaits_tool_result() const { return awaits_tool_result_; }
  // Returns true once after an answer that reached its length limit, which the next answer
  // continues.
  bool take_continuation() { return std::exchange(is_continued_, false); }

 private:
  // Transient faults of main requests, with no good answer between them.
  struct Run {
    Clock::time_point since;
    bool was_shown = false;
  };

  std::optional<Run> run_;
  std::optional<Clock::time_point> side_run_since_;
  std::optional<Failure> latest_;
  // Main requests in a row that the gateway has given up on.
  unsigned failures_ = 0;
  bool has_answered_ = false;
  bool awaits_tool_result_ = false;
  bool is_continued_ = false;
};

}  // namespace carrel::turns

#include "services/turns/model/model_faults.h"

#include "services/turns/model/retry_policy.h"

namespace carrel::turns {
namespace {

// Applies when model.retries is set: the user has limited the retries, and a harness would add its
// own for minutes.
constexpr unsigned kMostFailuresInRow = 2;
// Some harnesses would also retry a wrong key for minutes.
constexpr unsigned kMostRefusalsAtStart = 3;

}  // namespace

Clock::time_point ModelFaults::take_fault(bool is_main, const Failure& fault, bool was_shown,
                                          Clock::time_point now) {
  if (!is_main) return *(side_run_since_ = side_run_since_.value_or(now));
  if (!run_) run_ = {.since = now};
  latest_ = fault;
  run_->was_shown = run_->was_shown || was_shown;
  return run_->since;
}

bool ModelFaults::take_report(bool is_main, const ModelReport& report,
                              std::optional<unsigned> retries, Clock::time_point now) {
  if (!is_main && !report.failure && !report.is_abandoned) side_run_since_.reset();
  if (!is_main || report.is_abandoned) return false;
  if (!report.failure) {
    failures_ = 0;
    is_continued_ = report.shortfall && !report.shortfall->retryable;
    if (report.shortfall) return false;
    has_answered_ = true;
    awaits_tool_result_ = report.calls_tools;
    latest_.reset();
    run_.reset();
    return false;
  }
  latest_ = report.failure;

  // A harness can fix a request that is too long by shortening its history.
  if (report.status == 400 || report.status == 413) return false;
  ++failures_;
  // No harness would have waited this long for a server that it has never reached.
  const bool is_unreachable =
      report.status == 0 && !has_answered_ && run_ && now - run_->since > kRetryPatience * 9 / 10;
  const bool is_hopeless =
      retries ? failures_ >= kMostFailuresInRow
              : failures_ >= kMostRefusalsAtStart && !has_answered_ && !report.failure->retryable;
  return is_hopeless || is_unreachable;
}

}  // namespace carrel::turns

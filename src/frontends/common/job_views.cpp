#include "frontends/common/job_views.h"

#include "lib/base/system.h"

namespace carrel::frontends {

json::object job_json(const jobs::Job& job) {
  return {{"job", job.id},
          {"state", job.state_name()},
          {"exit_code",
           job.state == jobs::Job::State::exited ? json::value(job.exit_code) : json::value()},
          {"terminal", job.is_terminal},
          {"command", job.command},
          {"started", format_time(job.started_ms)},
          {"ended", job.ended_ms != 0 ? json::value(format_time(job.ended_ms)) : json::value()}};
}

}  // namespace carrel::frontends

#include "services/jobs/job.h"

#include <array>

#include "lib/base/text.h"

namespace carrel::jobs {

std::string_view Job::state_name() const {
  return std::array{"running", "exited", "stopped", "lost"}.at(std::to_underlying(state));
}

std::string Job::ending() const {
  return state == State::running   ? "is still running"
         : state == State::exited  ? concat("exited with status ", exit_code)
         : state == State::stopped ? "was stopped"
                                   : "ended with its sandbox, before it had finished";
}

std::string Job::log() const { return concat("/var/tmp/carrel-job-", id, ".log"); }

}  // namespace carrel::jobs

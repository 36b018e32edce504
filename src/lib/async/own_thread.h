#pragma once

#include "lib/async/loop.h"

namespace carrel {

// Runs `job` on a new thread. For blocking work that must not delay the jobs of a shared Worker, or
// that is too rare to keep a thread for.
template <class Job>
Task<std::invoke_result_t<Job>> on_own_thread(Loop* loop, Job job) {
  Worker thread(*loop);
  co_return co_await thread.run(job);
}

}  // namespace carrel

#pragma once

#include "lib/async/loop.h"

namespace carrel {

// Runs `job` on a new thread. For blocking work that must not delay the jobs of a shared Worker, or
// that is too rare to keep a thread for.
template <class Job>
Task<std::invoke_result_t<Job>> on_own_thread(Loop* loop, Job job) {
  std::optional<Worker> thread;
  try {
    thread.emplace(*loop);
  } catch (const std::exception&) {
    thread.reset();
  }
  // At the limit of threads, to hold up the loop is better than to leave a caller waiting for ever.
  if (!thread) co_return job();
  co_return co_await thread->run(job);
}

}  // namespace carrel

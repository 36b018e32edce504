#pragma once

#include "lib/async/loop.h"

namespace carrel {

// For work that no other may have to wait behind, or that is too rare to keep a thread for.
template <class Job>
Task<std::invoke_result_t<Job>> on_own_thread(Loop* loop, Job job) {
  Worker thread(*loop);
  co_return co_await thread.run(job);
}

}  // namespace carrel

#pragma once

#include "ipc/link.h"
#include "protocol/content_calls.h"

namespace carrel {

// One call for carrel-content. That program runs as a separate process, so that the daemon never
// parses an archive or walks a sandbox's files. Each job has a process of its own, so that a
// hostile archive can neither stall nor crash the daemon.
struct ContentJob {
  wire::ContentCall call;
  std::shared_ptr<Fd> input;
  // The whole environment of the process, as NAME=VALUE.
  std::vector<std::string> variables;
  std::function<Task<>(wire::Progress)> on_progress;
  // May be null. If set, it must outlive the job.
  Cancellation* cancellation = nullptr;
};

// Runs `job` in a new carrel-content process, and returns once that process has ended. `folder` is
// its working directory. `draft` is a path relative to `folder`, which the caller must delete.
template <class Outcome = Image>
Task<Result<Outcome>> run_content_job(Loop* loop, ContentJob job, std::string folder,
                                      std::string draft);

// Runs a call of protocol/change_calls.h, and returns its answer.
template <class Answer>
Task<Result<Answer>> ask_content(Loop* loop, wire::ContentCall call, std::string folder,
                                 std::string draft);

}  // namespace carrel

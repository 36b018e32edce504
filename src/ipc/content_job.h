#pragma once

#include "ipc/link.h"
#include "protocol/content_calls.h"

namespace carrel {

// A call for carrel-content, which is a process of its own so that the daemon parses no archive and
// walks no sandbox's files.
struct ContentJob {
  wire::ContentCall call;
  std::shared_ptr<Fd> input;
  // Its whole environment.
  std::vector<std::string> variables;
  std::function<Task<>(wire::Progress)> on_progress;
  // If set, it outlives the job.
  Cancellation* cancellation = nullptr;
};

// Returns when the process has ended. `draft` starts at `folder`, and is the caller's to delete.
template <class Outcome = Image>
Task<Result<Outcome>> run_content_job(Loop* loop, ContentJob job, std::string folder,
                                      std::string draft);

}  // namespace carrel

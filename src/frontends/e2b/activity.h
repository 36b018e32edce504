#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include "frontends/e2b/process.h"
#include "frontends/e2b/watcher.h"
#include "frontends/http/exchange.h"

namespace carrel::frontends::e2b {

struct Sample {
  int64_t time_ms = 0;
  wire::Usage usage;
  // The average number of CPUs in use since the previous sample.
  double busy_cpus = 0;
};

// The processes, watchers and requests that E2B's SDKs have in one sandbox. An Activity lasts as
// long as its LiveSandbox.
class Activity : public LiveSandbox::Attachment {
 public:
  static std::shared_ptr<Activity> of(LiveSandbox& guest);

  void add(std::shared_ptr<Process> process);
  // Returns the processes, oldest first, including those that ended recently.
  const std::deque<std::shared_ptr<Process>>& processes() const { return processes_; }

  // The watchers that clients poll, by id.
  std::map<std::string, std::unique_ptr<Watcher>> watchers;
  std::deque<Sample> samples;
  // The requests in progress, which are interrupted when the sandbox is paused.
  std::set<http::Exchange*> exchanges;

 private:
  std::deque<std::shared_ptr<Process>> processes_;
};

}  // namespace carrel::frontends::e2b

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
  // Since the one before.
  double busy_cpus = 0;
};

// What the SDKs have going in one sandbox. It lasts as long as the sandbox's guest.
class Activity : public LiveSandbox::Attachment {
 public:
  static std::shared_ptr<Activity> of(LiveSandbox& guest);

  void add(std::shared_ptr<Process> process);
  // Oldest first, with those that ended a moment ago.
  const std::deque<std::shared_ptr<Process>>& processes() const { return processes_; }

  // Those that are polled, by their ids.
  std::map<std::string, std::unique_ptr<Watcher>> watchers;
  std::deque<Sample> samples;
  // They are interrupted when it is paused.
  std::set<http::Exchange*> exchanges;

 private:
  std::deque<std::shared_ptr<Process>> processes_;
};

}  // namespace carrel::frontends::e2b

#pragma once

#include <map>

#include "lib/async/loop.h"
#include "model/policy/mounts.h"

namespace carrel::local {

// Has carrel-content survey the repositories in a mount's source. That takes longer than starting
// a sandbox, so a survey is kept for as long as the files that it rests on stay the same.
class GitSurveys {
 public:
  // `folder` is the local provider's.
  GitSurveys(Loop& loop, std::string folder) : loop_(loop), folder_(std::move(folder)) {}

  // `mount` has its source's links resolved. The source is looked at on `thread`.
  Task<Result<GitSurvey>> find(HostMount mount, bool is_attached, Worker* thread);

 private:
  struct Kept {
    GitSurvey survey;
    std::string watched;
    std::string searched;
    Clock::time_point made;
  };

  Loop& loop_;
  std::string folder_;
  std::map<std::string, std::shared_ptr<const Kept>> kept_;
};

}  // namespace carrel::local

#pragma once

#include <string>

#include "lib/base/system.h"
#include "protocol/content_calls.h"

namespace carrel::archives {

// The one call that this process performs. Relative paths start at the local provider's folder.
class Work {
 public:
  Work(HostIds ids, std::string draft) : ids_(ids), draft_(std::move(draft)) {}

  const HostIds& ids() const { return ids_; }
  // A path in the draft folder, which the daemon deletes when we have ended.
  std::string draft(std::string_view name) const;
  // A new folder there, owned by the sandbox's root.
  Result<Fd> make_draft(std::string_view name) const;
  // Takes ids as a sandbox sees them. With an empty name, `folder` is the file itself.
  Result<> set_owner(int folder, const std::string& name, int64_t uid, int64_t gid) const;

  // Starts counting afresh, against this limit.
  void allow(uint64_t largest);
  uint64_t largest() const { return largest_; }
  // Counts one entry, before it is written.
  Result<> spend(uint64_t bytes);
  std::unexpected<Error> too_large() const;

  // Says at most ten times a second how far a step has got.
  void progress(const std::string& step, uint64_t done, uint64_t total);

 private:
  HostIds ids_;
  std::string draft_;
  uint64_t largest_ = UINT64_MAX;
  uint64_t bytes_ = 0;
  uint64_t entries_ = 0;
  std::string step_;
  Clock::time_point reported_;
};

// Exits if the daemon has gone.
void report(const wire::ContentReport& message);

// For content that is not what it claims to be.
std::unexpected<Error> damaged(std::string message);

}  // namespace carrel::archives

#pragma once

#include <sys/stat.h>

#include <string>

#include "lib/base/system.h"
#include "protocol/content_calls.h"

namespace carrel::content {

// The state of the one call that this process performs: its draft folder, size limit and progress
// reports. Relative paths start at the local provider's folder.
class Work {
 public:
  Work(HostIds ids, std::string draft) : ids_(ids), draft_(std::move(draft)) {}

  const HostIds& ids() const { return ids_; }
  // A path in the draft folder, which the daemon deletes after this process has ended.
  std::string draft(std::string_view name) const;
  // Makes and opens a folder in the draft folder, owned by the sandbox's root.
  Result<Fd> make_draft(std::string_view name) const;
  // `uid` and `gid` are as a sandbox sees them. If `name` is empty, the descriptor `folder` is
  // itself the file to change.
  Result<> set_owner(int folder, const std::string& name, int64_t uid, int64_t gid) const;
  Owner owner_of(int folder, const std::string& name, const struct stat& status) const;

  // Resets the counts of bytes and entries, and sets the limit on bytes.
  void allow(uint64_t largest);
  uint64_t largest() const { return largest_; }
  // Counts one entry of this size against the limits. Call this before writing the entry.
  Result<> spend(uint64_t bytes);
  std::unexpected<Error> too_large() const;

  // Reports progress to the daemon, at most ten times a second for the same step.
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

// Sends a report to the daemon. Exits if the daemon has gone.
void report(const wire::ContentReport& message);

// Writes the answer to a call of protocol/change_calls.h.
Result<wire::Answered> answer_with(std::string_view encoded);

// Reads the file from its start, up to `limit` bytes, and returns their SHA-256 digest and count.
Result<wire::StoredBundle> digest_of_file(int file, uint64_t limit = UINT64_MAX);

// The error for content that is corrupt, or is not what it claims to be.
std::unexpected<Error> damaged(std::string message);

}  // namespace carrel::content

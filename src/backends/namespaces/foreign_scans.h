#pragma once

#include <atomic>
#include <map>

#include "lib/async/loop.h"

namespace carrel::local {

// Looks through the whole of a review mount's source for what the user can change and overlayfs
// cannot copy up, because its owner or group has no id in a sandbox.
class ForeignScans {
 public:
  explicit ForeignScans(Loop& loop) : loop_(loop), worker_(loop) {}
  ForeignScans(const ForeignScans&) = delete;
  ForeignScans& operator=(const ForeignScans&) = delete;
  ~ForeignScans() { is_closing_ = true; }

  // Gives the result of the last scan. Only a source's first scan is waited for, and only briefly.
  Task<bool> has_foreign_files(std::string source);

 private:
  struct Scan;

  Loop& loop_;
  std::map<std::string, std::shared_ptr<Scan>> scans_;
  std::atomic<bool> is_closing_ = false;
  Worker worker_;
};

}  // namespace carrel::local

#pragma once

#include "model/environment/accounts.h"
#include "programs/guest/waiting_call.h"
#include "protocol/session.h"

namespace carrel::guest {

// Lets root write in the host's /usr. Overlayfs cannot copy up what belongs to an id that the
// sandbox lacks. So a folder needs its mirror from the daemon, and a file is replaced by a copy.
class UsrWatch {
 public:
  UsrWatch(wire::Session& session, Owner own) : session_(session), own_(own) {}

  // Prepares what the call is about to change. Returns true if the call has to wait for the mirror.
  bool hold(const WaitingCall& waiting);
  // Call this once the mirror is there. Returns the calls that have waited.
  std::vector<WaitingCall> release();

 private:
  bool belongs_to_host(const std::string& path) const;

  wire::Session& session_;
  Owner own_;
  uint64_t answers_ = 0;
  std::vector<WaitingCall> held_;
};

}  // namespace carrel::guest

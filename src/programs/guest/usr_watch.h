#pragma once

#include "programs/guest/waiting_call.h"
#include "protocol/session.h"

namespace carrel::guest {

// Lets root write in the host's /usr. Overlayfs cannot copy up what belongs to an id that the
// sandbox lacks. So a folder needs its mirror from the daemon, and a file is replaced by a copy.
class UsrWatch {
 public:
  UsrWatch(wire::Session& session, uid_t own_id) : session_(session), own_id_(own_id) {}

  // Prepares what the call is about to change. Returns true if the call has to wait for the mirror.
  bool hold(const WaitingCall& waiting);
  // Call this once the mirror is there. Returns the calls that have waited.
  std::vector<WaitingCall> release();

 private:
  enum class Mirror : uint8_t { partial, asked_for, whole };

  wire::Session& session_;
  uid_t own_id_;
  Mirror mirror_ = Mirror::partial;
  std::vector<WaitingCall> held_;
};

}  // namespace carrel::guest

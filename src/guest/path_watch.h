#pragma once

#include "guest/waiting_call.h"
#include "wire/notes.h"
#include "wire/session.h"

namespace carrel::guest {

// Tells the daemon of calls that the mounts refuse. It refuses them itself too, which is all that
// guards a path that does not exist, and so can have no mount.
class PathWatch {
 public:
  explicit PathWatch(wire::Session& session) : session_(session) {}

  void adopt(const std::vector<Zone>& zones);
  const std::vector<Zone>& zones() const { return zones_; }

  void consider(const WaitingCall& waiting);
  // Asks for a mount on each guarded path that exists and has none.
  void check_guards();

 private:
  wire::Session& session_;
  std::vector<Zone> zones_;
};

}  // namespace carrel::guest

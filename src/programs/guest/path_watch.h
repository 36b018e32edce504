#pragma once

#include <map>

#include "programs/guest/waiting_call.h"
#include "protocol/notes.h"
#include "protocol/session.h"

namespace carrel::guest {

// Tells the daemon of calls that the mounts refuse. It refuses them itself too, which is all that
// guards a path that does not exist, and so can have no mount.
class PathWatch {
 public:
  explicit PathWatch(wire::Session& session) : session_(session) {}

  void adopt(const std::vector<Zone>& zones);
  const std::vector<Zone>& zones() const { return zones_; }

  void consider(const WaitingCall& waiting);

 private:
  std::string as_target(std::string path) const;
  // Asks for a mount on each guarded path that exists and has none.
  void check_guards();

  wire::Session& session_;
  // Without links.
  std::vector<Zone> zones_;
  // The targets of mounts that were reached through a link, by where they are.
  std::map<std::string, std::string> spellings_;
};

}  // namespace carrel::guest

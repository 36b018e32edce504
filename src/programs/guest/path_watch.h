#pragma once

#include <map>

#include "model/environment/accounts.h"
#include "programs/guest/hard_links.h"
#include "programs/guest/linked_files.h"
#include "programs/guest/waiting_call.h"
#include "programs/guest/watched_calls.h"
#include "protocol/notes.h"
#include "protocol/session.h"

namespace carrel::guest {

// Reports to the daemon the system calls that the mounts would refuse, and refuses them itself.
// That refusal is the only protection for a guarded path that does not exist, since nothing can be
// mounted on such a path.
class PathWatch {
 public:
  PathWatch(wire::Session& session, LinkedFiles& linked_files, Owner user)
      : session_(session), linked_files_(linked_files), user_(user) {}

  void adopt(const std::vector<Zone>& zones);
  const std::vector<Zone>& zones() const { return zones_; }
  // The calls that must be seen to enforce the zones and to report their denials.
  Watching needs() const { return needs_; }

  void consider(const WaitingCall& waiting);
  // Refuses a connect or sendto that leads to a socket in a read-only mount, and returns true if
  // so.
  bool refuse_socket(const WaitingCall& waiting);

 private:
  std::string as_target(std::string path) const;
  // Notifies the daemon if a guarded path exists but has no mount on it yet.
  void check_guards();
  // Whether the call can be let through without resolving its paths.
  bool can_pass_unresolved(const WaitingCall& waiting, const PathArgument& first) const;
  void allow_rename(const WaitingCall& waiting, const PathArgument& to, const Place& place);
  // Returns false unless the call sets a set-id bit, and a mount refuses those.
  bool answer_set_id(const WaitingCall& waiting);
  void deny_special_file(const WaitingCall& waiting, const std::string& path, int error);
  void make_for_overlay(const WaitingCall& waiting, const std::string& path);

  wire::Session& session_;
  LinkedFiles& linked_files_;
  Owner user_;
  HardLinks hard_links_;
  // The zones, with symlinks in their paths resolved.
  std::vector<Zone> zones_;
  Watching needs_ = Watching::renames;
  // For each mount whose target passes through a symlink: the declared target, keyed by the
  // resolved path.
  std::map<std::string, std::string> spellings_;
  // Calls of mkdir that have been done, and that return once their folder has its overlay.
  std::vector<std::pair<std::string, WaitingCall>> held_;
};

}  // namespace carrel::guest

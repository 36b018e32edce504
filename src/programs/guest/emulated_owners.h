#pragma once

#include <map>
#include <vector>

#include "model/environment/accounts.h"
#include "programs/guest/waiting_call.h"

// With one host id, every file of a sandbox has the same owner. So an owner other than root is
// recorded in an attribute of the file, and a stat shows that.
namespace carrel::guest {

// The system calls that answer_owner_call() takes.
std::vector<long> owner_calls();

// Returns false, having done nothing, for any other call, and for a chown that a mount forbids.
// `user` is the sandbox's, whose own commands make files with no record.
bool answer_owner_call(const WaitingCall& waiting, Owner user);

// Records the owner of each file that a process makes after it has changed its ids. The guest hears
// of a call only before it happens, so the record follows a little later.
class NewFiles {
 public:
  // A build takes a new file with no record for its step's user's, so there root's need one too.
  explicit NewFiles(bool records_root) : records_root_(records_root) {}

  // Call this for each of root's calls, before it is answered.
  void notice(const WaitingCall& waiting);
  // Records the files that have come to be.
  void record();

 private:
  struct Expected {
    Fd folder;
    std::string name;
    Owner owner;
  };

  bool records_root_;
  std::map<pid_t, Expected> by_thread_;
};

}  // namespace carrel::guest

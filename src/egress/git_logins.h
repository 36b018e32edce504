#pragma once

#include <map>

#include "lib/async/keyed_mutex.h"
#include "lib/base/masking.h"

namespace carrel {

// Asks the credential helper of the daemon's user for logins to repositories.
class GitLogins {
 public:
  explicit GitLogins(Loop& loop) : loop_(loop), asking_(loop) {}

  // Returns the value of Authorization, or an empty text if git has no login. Without `asks`, it
  // gives only what it knows already. The secret is added to `secrets`.
  Task<std::string> authorization_for(std::string url, bool asks,
                                      std::vector<std::string>* secrets);
  // The helper is asked again for the next request. The old login stays masked until then.
  void expire();

 private:
  struct Login {
    std::string user;
    std::string password;
    Clock::time_point asked;
    Mask mask{password};
  };

  Task<Result<std::string>> ask_git(std::string url);

  Loop& loop_;
  KeyedMutex asking_;
  std::map<std::string, Login> logins_;
};

}  // namespace carrel

#pragma once

#include <string>
#include <vector>
#include "backends/remote/shell.h"
#include "model/environment/environment.h"

namespace carrel::remote {

// Turns a shell on another machine into carrel-host, and puts the programs there if they are
// missing.
class HostSetup {
 public:
  // For an account on a machine that is shared with others.
  static Task<Result<HostSetup>> for_account(Loop* loop, std::string install);
  // For all of a machine, as its root.
  static Task<Result<HostSetup>> for_cloud_machine(Loop* loop);

  // One line, for that shell to run.
  std::string script() const;
  // Returns once the stream is the host's. `patience` is for the script's first word.
  Task<Result<>> complete(Shell* shell, Clock::duration patience) const;

 private:
  static Result<HostSetup> read(std::string install);

  // Empty for a rental.
  std::string install_;
  std::string mark_;
  std::string hash_;
  std::vector<NamedText> programs_;
};

}  // namespace carrel::remote

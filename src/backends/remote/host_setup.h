#pragma once

#include <string>
#include <vector>
#include "backends/remote/shell.h"
#include "model/environment/environment.h"
#include "protocol/host_options.h"

namespace carrel::remote {

// Turns a shell on another machine into carrel-host, and first copies Carrel's programs there if
// they are missing.
class HostSetup {
 public:
  // Sets up one account on a machine that is shared with others.
  static Task<Result<HostSetup>> for_account(Loop* loop, std::string install);
  // Sets up a whole machine, as its root.
  static Task<Result<HostSetup>> for_cloud_machine(Loop* loop);

  // Returns the one-line script that the remote shell must run.
  std::string script(wire::HostOptions options = {}) const;
  // Returns once carrel-host has taken over the shell's stream. `patience` limits the wait for the
  // script's first output.
  Task<Result<>> complete(Shell* shell, Clock::duration patience) const;

 private:
  static Result<HostSetup> read(std::string install);

  // The install's name. Empty for a cloud machine.
  std::string install_;
  std::string mark_;
  std::string hash_;
  std::vector<NamedText> programs_;
};

}  // namespace carrel::remote

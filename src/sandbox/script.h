#pragma once

#include "sandbox/sandbox_handle.h"

namespace carrel {

// A caller's shell script, of any length. One that is too long for an argument goes through a file.
class Script {
 public:
  explicit Script(std::string text);

  // The command that runs the script, once deliver() has succeeded.
  Command command() const;
  Task<Result<>> deliver(SandboxHandle* sandbox, User user, Cancellation* cancellation) const;

 private:
  std::string text_;
  // Empty if the script fits in an argument.
  std::string file_;
};

}  // namespace carrel

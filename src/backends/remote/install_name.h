#pragma once

#include <string>
#include "lib/async/loop.h"

namespace carrel::remote {

// This blocks, and makes it if there is none.
Result<std::string> read_install_name(const std::string& home);

// What tells this install's folders and machines from another's. It is made at its first use.
class InstallName {
 public:
  InstallName(Loop& loop, std::string home) : loop_(loop), home_(std::move(home)), naming_(loop) {}

  Task<Result<std::string>> get();

 private:
  Loop& loop_;
  std::string home_;
  std::string name_;
  Mutex naming_;
};

}  // namespace carrel::remote

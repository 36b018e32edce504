#pragma once

#include <string>
#include "lib/async/loop.h"

namespace carrel::remote {

// Reads the install's name, and creates it if there is none. This function blocks.
Result<std::string> read_install_name(const std::string& home);

// The random name that tells this install's remote folders and machines from those of other
// installs. It is created on first use.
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

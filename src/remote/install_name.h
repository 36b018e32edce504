#pragma once

#include <string>
#include "loop/loop.h"

namespace carrel::remote {

// What tells this install's folders and machines from another's. It is made at its first use.
class InstallName {
 public:
  InstallName(Loop& loop, const std::string& home)
      : loop_(loop), file_(home + "/install"), naming_(loop) {}

  Task<Result<std::string>> get();

 private:
  Loop& loop_;
  std::string file_;
  std::string name_;
  Mutex naming_;
};

}  // namespace carrel::remote

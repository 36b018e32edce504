#pragma once

#include <string>

#include "lib/base/fd.h"
#include "model/plan/machine.h"

namespace carrel::local {

// The part of the `host` image that is not /usr: the top-level folders, a generated /etc, and a
// copy of the guest program. It is regenerated under a new name when its inputs change.
class HostImage {
 public:
  static Result<HostImage> open(const std::string& folder, const MachineFacts& facts);

  // Call this if the kernel turns out to refuse an id-mapped /usr.
  void mirror_usr() {
    facts_.usr = UsrAccess::mirrored;
    stale_ = true;
  }

  // True if generate() should be called again. Cheap enough to call before every sandbox.
  bool may_be_stale();

  // Returns the name of a folder under images/ that matches the host now. Blocks.
  Result<std::string> generate();

 private:
  std::string fingerprint() const;

  std::string folder_;
  MachineFacts facts_;
  // The guest program. It is kept open so that an upgrade on disk cannot give this daemon a guest
  // of another version.
  Fd guest_;
  Fd changes_;
  bool stale_ = true;
};

}  // namespace carrel::local

#pragma once

#include "model/environment/accounts.h"
#include "model/environment/environment.h"

namespace carrel {

// Who a sandbox's commands run as, and where they start, unless a call says otherwise.
struct StartPoint {
  Account user = default_account();
  std::string directory{kWorkspace};

  // Makes a path in the sandbox absolute.
  std::string resolve(std::string_view path) const;
};

// The environment decides first, then a mount at /workspace, and then the image.
std::string start_directory(const Environment& environment, const Image& image,
                            std::span<const HostMount> mounts);
// `labelled`, if not empty, takes the place of the image's USER.
Result<Account> start_user(const Environment& environment, const Image& image,
                           const std::string& labelled = {});

}  // namespace carrel

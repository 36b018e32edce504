#pragma once

#include <set>
#include "sandbox/live_sandbox.h"

namespace carrel {

// Every sandbox in use by a caller, with or without a conversation. Unused sandboxes in a pool are
// not listed.
class LiveSandboxes {
 public:
  // The sandbox stays listed for as long as anyone holds the result.
  std::shared_ptr<LiveSandbox> add(std::unique_ptr<LiveSandbox> sandbox);
  // Some of these may have ended.
  const std::set<LiveSandbox*>& all() const { return all_; }
  // How many are alive. An empty tenant means all tenants.
  size_t count(std::string_view tenant = {}) const;

 private:
  std::set<LiveSandbox*> all_;
};

}  // namespace carrel

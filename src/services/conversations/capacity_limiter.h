#pragma once

#include "sandbox/live_sandboxes.h"
#include "services/conversations/registry.h"

namespace carrel {

// Keeps the daemon and each tenant within their number of live sandboxes.
class CapacityLimiter {
 public:
  CapacityLimiter(const ConversationDependencies& deps, ConversationRegistry& registry,
                  const LiveSandboxes& live)
      : deps_(deps), registry_(registry), live_(live) {}

  // Reserves a place for one more sandbox, and puts the longest-idle sandbox to sleep if necessary.
  // After a success, call release() once the new sandbox is live or has failed to start.
  Task<Result<>> reserve(std::string tenant);
  void release(const std::string& tenant) { reserved_.erase(reserved_.find(tenant)); }

 private:
  // An empty tenant means the daemon as a whole.
  bool is_full(std::string_view tenant, size_t most) const;

  const ConversationDependencies& deps_;
  ConversationRegistry& registry_;
  const LiveSandboxes& live_;
  std::multiset<std::string, std::less<>> reserved_;
};

}  // namespace carrel

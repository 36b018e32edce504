#pragma once

#include "services/conversations/registry.h"
#include "services/conversations/spec_resolver.h"

namespace carrel {

// Starts an environment's services in each new sandbox, and tells of one that fails.
class ServiceStarter {
 public:
  ServiceStarter(const ConversationDependencies& deps, ConversationRegistry& registry)
      : deps_(deps), registry_(registry) {}

  // Returns when each is ready or has failed. The sandbox's `service_failure` then says which.
  Task<> start(std::shared_ptr<LiveSandbox> guest, ConversationKey key, const ResolvedSpec* spec);

 private:
  struct Run;
  Task<> watch(std::shared_ptr<Run> run, std::shared_ptr<Channel> call);

  const ConversationDependencies& deps_;
  ConversationRegistry& registry_;
};

}  // namespace carrel

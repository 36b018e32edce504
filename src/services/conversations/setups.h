#pragma once

#include "lib/async/keyed_mutex.h"
#include "services/conversations/sandbox_factory.h"

namespace carrel {

// Runs each environment's `setup` once, and keeps the result as a disk that new sandboxes share.
// The disk's name stands for all that the result depends on, so the database needs no record of it.
class Setups {
 public:
  Setups(const ConversationDependencies& deps, SandboxFactory& factory)
      : deps_(deps), factory_(factory), preparing_(deps.loop) {}

  // Returns a new disk with the result, which is the caller's to name or remove. Empty if the
  // environment has no set-up.
  Task<Result<std::string>> new_disk(const ResolvedSpec* spec, const ResolvedBundles* bundles,
                                     std::string tenant);
  // Starts a throwaway sandbox, on such a disk if there is a set-up.
  Task<Result<std::shared_ptr<LiveSandbox>>> start_throwaway(const ResolvedSpec* spec,
                                                             const ResolvedBundles* bundles,
                                                             ConversationKey key);

  // Each set-up then runs again at its next use.
  Task<Result<>> drop_all();

 private:
  struct Run {
    std::vector<std::string> commands;
    Cancellation cancellation;
  };

  Task<std::string> hash_inputs(const ResolvedSpec* spec, const ResolvedBundles* bundles);
  Task<Result<>> prepare(const ResolvedSpec* spec, const ResolvedBundles* bundles,
                         std::string tenant, std::string name, Cancellation* cancellation);

  const ConversationDependencies& deps_;
  SandboxFactory& factory_;
  // Both are keyed by the start of a disk's name.
  KeyedMutex preparing_;
  std::map<std::string, std::shared_ptr<Run>> running_;
};

}  // namespace carrel

#pragma once

#include "services/conversations/lifecycle.h"

namespace carrel {

// What a conversation has changed in its review mounts. Whatever takes changes out of the sandbox
// first puts it to sleep, because the kernel does not allow for that under a mounted overlay.
class Changes {
 public:
  using Action = wire::ChangesCall::Action;
  using Report = Task<Result<wire::ChangeReport>>;

  Changes(const ConversationDependencies& deps, ConversationRegistry& registry,
          SpecResolver& resolver)
      : deps_(deps), registry_(registry), resolver_(resolver) {}

  // `form` is an action up to readable_patch.
  Report read(Who who, std::string id, Action form, std::vector<std::string> paths,
              uint64_t largest_compared = UINT64_MAX);
  // Only an admin may call these two, since they write to the host.
  Report apply(Who who, std::string id, std::vector<std::string> paths, bool force);
  Report make_branch(Who who, std::string id, std::string branch);
  Report discard(Who who, std::string id, std::vector<std::string> paths);
  // Reports the changes that are left.
  Report undo(Who who, std::string id);

 private:
  struct Access {
    ConversationLock lock;
    wire::ChangesCall call;
  };
  Task<Result<Access>> open(Who who, std::string id, std::vector<std::string> paths);
  Task<Result<>> check_may_apply(Who who, std::string id);
  Report perform(const Access* access, Action action);
  // Stores the notice before the files change, so that a crash cannot hide the loss.
  Task<Result<>> tell_model(const Access* access, std::string what);
  void record(Who who, const Access& access, std::string_view type,
              const wire::ChangeReport& report);

  const ConversationDependencies& deps_;
  ConversationRegistry& registry_;
  SpecResolver& resolver_;
};

}  // namespace carrel

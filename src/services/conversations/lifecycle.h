#pragma once

#include "lib/base/signal.h"
#include "services/conversations/service_starter.h"
#include "services/conversations/setups.h"

namespace carrel {

struct ConversationSignals {
  // A revision's rules are in force in every sandbox of its environment.
  Signal<const Environment&> revised;
  Signal<const ConversationKey&, const ResolvedBundles&> woken;
  // Someone put the conversation to sleep, reset it, or, if the flag is true, removed it.
  Signal<const ConversationKey&, bool> stopped;
};

// Takes a locked conversation from one state to another: empty, running, asleep and removed. Each
// step orders its writes so that a crash at any point cannot cause a loss without a notice. A
// `cause` completes a notice's "because".
class Lifecycle {
 public:
  Lifecycle(const ConversationDependencies& deps, ConversationRegistry& registry,
            SpecResolver& resolver, SandboxFactory& factory, Setups& setups,
            ServiceStarter& starter, const ConversationSignals& signals)
      : deps_(deps),
        registry_(registry),
        resolver_(resolver),
        factory_(factory),
        setups_(setups),
        starter_(starter),
        signals_(signals),
        queries_(deps.database) {}

  // Leaves the conversation with a running sandbox that has all that `spec` asks for. If it started
  // one that undo_start() could take away again, it returns the row from before.
  Task<Result<std::optional<ConversationEntry::BeforeStart>>> ensure_running(
      Who who, const ConversationLock* lock, const ResolvedSpec* spec);
  // For a request that was refused after its sandbox had started, and that nobody else has used.
  Task<Result<>> undo_start(const ConversationLock* lock);
  // Raises stale_tools once for each way in which the environment differs from the running sandbox,
  // and withdraws it if they agree again.
  Task<Result<>> note_stale_setup(const ConversationLock* lock);

  // Fails if deleting the conversation's files would lose changes or commits in a review mount, or
  // if that cannot be told.
  Task<Result<>> check_all_is_applied(const ConversationLock* lock);

  // Ends the sandbox and deletes its files. With a `replacement`, whose disk is a draft, the
  // conversation gets those files instead of none.
  Task<Result<>> wipe(const ConversationLock* lock, std::string cause, NoticeText notice_text,
                      const Snapshot* replacement = nullptr);
  // Ends the sandbox, and deletes the conversation with its files, snapshots and history. `by` says
  // in the event log who asked.
  Task<Result<>> remove(const ConversationLock* lock, std::string cause, Details by);
  Task<Result<>> remove_disk(std::string disk);

 private:
  Task<Result<>> wake(Who who, const ConversationLock* lock, const ResolvedSpec* spec);
  Task<Result<std::shared_ptr<LiveSandbox>>> start_and_save(const ConversationLock* lock,
                                                            const ResolvedSpec* spec,
                                                            const ResolvedBundles* bundles);
  Task<> save_into(const ConversationLock* lock, Conversation next, Result<>* saved);
  Task<Result<>> restart_if_needed(const ConversationLock* lock, const ResolvedSpec* spec);
  Task<Result<>> refresh(const ConversationLock* lock, const ResolvedSpec* spec);

  const ConversationDependencies& deps_;
  ConversationRegistry& registry_;
  SpecResolver& resolver_;
  SandboxFactory& factory_;
  Setups& setups_;
  ServiceStarter& starter_;
  const ConversationSignals& signals_;
  db::ConversationQueries queries_;
};

}  // namespace carrel

#pragma once

#include "services/conversations/lifecycle.h"

namespace carrel {

// Copies of a conversation's files: snapshots, forks and commits to an image. A running sandbox
// stands still while its files are copied.
class Snapshots {
 public:
  Snapshots(const ConversationDependencies& deps, ConversationRegistry& registry,
            SpecResolver& resolver, Lifecycle& lifecycle)
      : deps_(deps),
        registry_(registry),
        resolver_(resolver),
        lifecycle_(lifecycle),
        queries_(deps.database) {}

  Task<Result<Snapshot>> create(Who who, std::string id, std::optional<std::string> name);
  // The targets of the rw mounts, which no copy covers.
  Task<Result<std::vector<std::string>>> left_out(Who who, std::string id);
  Task<Result<std::vector<Snapshot>>> list(Who who, std::string id);
  Task<Result<ConversationView>> restore(Who who, std::string id, std::string snapshot);
  Task<Result<>> remove(Who who, std::string id, std::string snapshot);
  // Makes the conversation `copy` from the snapshot, or else from the files as they are.
  Task<Result<ConversationView>> fork(Who who, std::string id, std::string copy,
                                      std::optional<std::string> snapshot,
                                      std::shared_ptr<const Booking> booking = nullptr);
  Task<Result<NamedImage>> commit(Who who, std::string id, std::string name);
  // Returns a draft copy of a disk that is, or was, the conversation's or one of its snapshots'.
  Task<Result<std::string>> draft_disk(Who who, ConversationKey owner, std::string disk);

 private:
  // A disk's files, which nothing changes while the guard exists. Destroying the guard resumes the
  // sandbox.
  struct FreezeGuard {
    std::shared_ptr<Fd> files;
    // These two are null if the conversation is asleep or paused.
    std::shared_ptr<SandboxHandle> sandbox;
    std::shared_ptr<Channel> freezer;
  };

  Task<Result<std::shared_ptr<Fd>>> open_disk(std::string disk);
  Task<Result<FreezeGuard>> freeze_files(Who who, const ConversationLock* lock);
  Task<Result<>> thaw_and_sync(const FreezeGuard* frozen);
  Task<Result<Snapshot>> find_snapshot(ConversationKey key, std::string name);
  // The result's disk is a draft, safe from a power cut.
  Task<Result<Snapshot>> draft_copy(Who who, const ConversationLock* lock,
                                    std::optional<std::string> snapshot);

  const ConversationDependencies& deps_;
  ConversationRegistry& registry_;
  SpecResolver& resolver_;
  Lifecycle& lifecycle_;
  db::ConversationQueries queries_;
};

}  // namespace carrel

#pragma once

#include "cluster/blob_replicator.h"
#include "cluster/membership.h"
#include "lib/base/signal.h"
#include "services/conversations/registry.h"

namespace carrel::cluster {

// Keeps a copy of each resting disk in the cluster's bucket, so that another node can take its
// conversation over. Without a bucket it does nothing.
class DiskBackups {
 public:
  DiskBackups(const ConversationDependencies& deps, ConversationRegistry& registry,
              BlobReplicator& replicator)
      : deps_(deps),
        registry_(registry),
        replicator_(replicator),
        trees_(deps.database),
        conversations_(deps.database) {}

  // See Placement.
  Task<Result<>> fetch_files(const ConversationLock* lock);
  void files_changed(const ConversationKey& key);
  // Saves the disk again, though a copy of its generation has been saved.
  void files_rewritten(const ConversationKey& key);

  // Uploads the files of sleeping conversations, and snapshots.
  Task<Result<>> save_files();
  // How many conversations may have files that are newer than the bucket's.
  size_t unsaved() const { return unsaved_.size(); }
  Signal<> became_unsaved;

 private:
  // Returns each disk with the generation that last changed it.
  Task<Result<std::map<std::string, int64_t>>> disks_at_rest(const ConversationLock* lock);
  // Returns false if the conversation has no disk left to save.
  Task<Result<bool>> save_one_disk(ConversationKey key);

  const ConversationDependencies& deps_;
  ConversationRegistry& registry_;
  BlobReplicator& replicator_;
  db::TreeQueries trees_;
  db::ConversationQueries conversations_;
  std::set<ConversationKey> unsaved_;
  std::set<ConversationKey> rewritten_;
};

}  // namespace carrel::cluster

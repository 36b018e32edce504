#pragma once

#include "cluster/disk_backups.h"
#include "services/conversations/conversation_services.h"

namespace carrel::cluster {

// A node's work in the background: it uploads, and deletes what is no longer needed. All of that is
// safe to repeat.
class Maintenance {
 public:
  Maintenance(ConversationServices& conversations, Membership& membership,
              BlobReplicator& replicator, DiskBackups& backups)
      : conversations_(conversations),
        membership_(membership),
        replicator_(replicator),
        backups_(backups),
        changed_(conversations.deps.loop) {}

  void start();
  Task<> stop();
  // Uploads everything that is unsaved, trying a few times. A conversation whose files cannot be
  // uploaded waits for this node's return.
  Task<Result<>> save_everything();

 private:
  Task<Result<>> upload();
  Task<Result<>> tidy_after_takeovers();
  Task<> keep_tidying();
  Task<> keep_catching_up();

  ConversationServices& conversations_;
  Membership& membership_;
  BlobReplicator& replicator_;
  DiskBackups& backups_;
  Event changed_;
  std::vector<SideTask> tasks_;
  bool has_unsaved_ = false;
  bool is_stopping_ = false;
};

}  // namespace carrel::cluster

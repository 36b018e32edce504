#pragma once

#include "cluster/blob_replicator.h"
#include "services/conversations/conversations.h"

namespace carrel {

// A node's work in the background: it uploads, and deletes what is no longer needed. All of that is
// safe to repeat.
class ClusterMaintenance {
 public:
  ClusterMaintenance(Loop& loop, db::Store& store, cluster::Membership& membership,
                     cluster::BlobReplicator& replicator, Conversations& conversations)
      : loop_(loop),
        store_(store),
        membership_(membership),
        replicator_(replicator),
        conversations_(conversations),
        changed_(loop) {}

  void start();
  Task<> stop();
  // Tries a few times. What it cannot upload waits for this node.
  Task<Result<>> save_everything();

 private:
  Task<Result<>> upload();
  Task<> keep_house();
  Task<> keep_up();

  Loop& loop_;
  db::Store& store_;
  cluster::Membership& membership_;
  cluster::BlobReplicator& replicator_;
  Conversations& conversations_;
  Event changed_;
  std::vector<SideTask> tasks_;
  bool has_news_ = false;
  bool is_stopping_ = false;
};

}  // namespace carrel

#pragma once

#include "cluster/disk_backups.h"
#include "cluster/owner_queries.h"
#include "model/plan/layout.h"

namespace carrel::cluster {

// Gives each conversation to one node, and takes over those whose node has lost its lease.
class ClusterPlacement final : public Placement {
 public:
  // `backups` is only stored here, and may be constructed later.
  ClusterPlacement(db::Executor& database, Membership& membership, BlobReplicator& replicator,
                   DiskBackups& backups, Metrics& metrics)
      : Placement(membership.self().name),
        queries_(database),
        membership_(membership),
        replicator_(replicator),
        backups_(backups),
        metrics_(metrics) {}

  Result<> check_lease() const override { return membership_.check_lease(); }
  Clock::time_point lease_end() const override { return membership_.good_until(); }
  Task<Result<bool>> claim(ConversationKey key, Claim claim) override;
  Task<Result<>> add_owners(std::vector<Conversation>* rows) override {
    return queries_.add_owners(rows);
  }

  Task<Result<>> fetch_files(const ConversationLock* lock) override {
    return backups_.fetch_files(lock);
  }
  Task<Result<>> fetch_disk(std::string disk) override {
    return replicator_.obtain(layout::kDisks, std::move(disk));
  }
  Task<Result<>> forget_disk(std::string disk) override {
    return replicator_.forget_disk(std::move(disk));
  }
  void files_changed(const ConversationKey& key) override { backups_.files_changed(key); }
  void files_rewritten(const ConversationKey& key) override;

  // From now on this node takes no conversation for itself.
  void close() { is_closed_ = true; }

 private:
  Task<Result<Node>> choose_node(Claim claim);
  Task<Result<>> take_from(Node owner, ConversationKey key, Claim claim);

  db::OwnerQueries queries_;
  Membership& membership_;
  BlobReplicator& replicator_;
  DiskBackups& backups_;
  Metrics& metrics_;
  bool is_closed_ = false;
};

}  // namespace carrel::cluster

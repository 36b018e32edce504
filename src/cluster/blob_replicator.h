#pragma once

#include <set>
#include "cluster/membership.h"
#include "cluster/tree_queries.h"
#include "ipc/content_job.h"
#include "lib/async/keyed_mutex.h"
#include "storage/blob_sharing.h"

namespace carrel::cluster {

inline constexpr std::string_view kTreeRoute = "/v1/trees";
inline constexpr std::string_view kTreeDigestHeader = "carrel-digest";

struct Archive {
  std::shared_ptr<Fd> file;
  std::string digest;
  int64_t made_ms = 0;
};

// Fetches disks, layers and bundles from the cluster's bucket or from other nodes, and uploads them
// to the bucket. Each is a folder, identified by a kind (a folder of plan.h's layout) and a name.
// Outside a cluster this class does nothing.
class BlobReplicator final : public BlobSharing {
 public:
  // `folder` is the local provider's.
  BlobReplicator(Loop& loop, db::Executor& database, Membership& membership, std::string folder)
      : loop_(loop), queries_(database), membership_(membership), folder_(std::move(folder)) {}

  bool has_bucket() const { return !membership_.bucket().empty(); }
  // Queues every local layer and bundle for upload.
  Task<Result<>> open();
  Task<Result<>> obtain(std::string_view kind, std::string name) override;
  bool is_here(std::string_view kind, std::string_view name) const;

  Task<Result<Archive>> pack(std::shared_ptr<Fd> folder, bool is_disk);
  // Packs one of this node's layers or bundles.
  Task<Result<Archive>> pack(std::string kind, std::string name);
  // The uploaded object is deleted after a day, unless the caller stores the returned SavedTree.
  Task<Result<SavedTree>> upload(Archive archive, std::string_view kind, std::string name);
  Task<Result<>> forget_disk(std::string disk);

  // Queues a layer or a bundle for upload. Until it is uploaded, other nodes fetch it from this
  // node.
  void publish(std::string_view kind, const std::string& name) override;
  Task<Result<>> upload_pending();
  Task<Result<>> delete_due_objects();
  Task<Result<>> collect();

 private:
  std::string path_of_tree(std::string_view kind, std::string_view name) const;
  Task<Result<>> restore(wire::RestoreTree call, std::shared_ptr<Fd> input, std::string place);
  Task<Result<>> fetch_from(Node node, std::string_view kind, std::string name);
  Task<> clear(std::string draft);

  Loop& loop_;
  db::TreeQueries queries_;
  Membership& membership_;
  std::string folder_;
  KeyedMutex obtaining_{loop_};
  std::set<std::pair<std::string, std::string>> pending_uploads_;
};

// Checks the bucket by writing an object and deleting it again.
Task<Result<>> check_bucket(Loop* loop, std::string bucket);

}  // namespace carrel::cluster

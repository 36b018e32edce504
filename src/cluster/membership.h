#pragma once

#include <random>
#include "cluster/node_queries.h"
#include "cluster/peers.h"
#include "lib/net/tcp.h"

namespace carrel::cluster {

// What a daemon holds once it has joined a cluster.
struct Admission {
  Node node;
  db::Epoch epoch;
  std::chrono::milliseconds lease{};
  // When the lease was asked for, which is before the database began to count it.
  Clock::time_point asked;
  // Used only for the lease, so that no other query can delay a renewal.
  std::unique_ptr<db::Postgres> connection;
  std::string bucket;
  net::Tls as_client;
};

// This daemon's place among the nodes: its lease, and what it knows of the others. A daemon that
// is in no cluster is the only node, and holds its lease for ever.
class Membership {
 public:
  Membership(Loop& loop, db::Executor& database, Node alone, std::optional<Admission> admission);

  struct Listener {
    std::function<size_t()> count_sandboxes;
    std::function<void()> renewed;
    std::function<void()> asked_to_drain;
    // Another node has declared this node lost. Everything that this node holds in memory is stale.
    std::function<void()> deposed;
    std::function<Task<Result<>>(db::Change)> changed;
  };
  // Call this before anything shared is loaded.
  Task<Result<>> open(Listener listener);
  // This node gets no new conversations from now on.
  void begin_draining();
  // Gives the lease up, so that others need not wait for its end.
  Task<> leave();

  bool is_shared() const { return admission_.has_value(); }
  const Node& self() const { return self_; }
  Peers& peers() { return peers_; }
  std::string bucket() const { return admission_ ? admission_->bucket : ""; }
  Clock::duration lease() const { return admission_ ? admission_->lease : Clock::duration(); }

  // When this node's sandboxes must freeze unless the lease is renewed. That is well before another
  // node may take over.
  Clock::time_point good_until() const { return good_until_; }
  Result<> check_lease() const;
  // Whether another node's expired lease proves that node lost. False soon after a database outage,
  // when the other nodes may not have had time to renew.
  bool can_tell_loss() const { return Clock::now() >= in_touch_since_ + lease() && check_lease(); }

  // Applies the changes that other nodes have stored so far.
  Task<Result<>> catch_up();
  Task<Result<std::vector<Node>>> nodes();
  // The other nodes that have a lease.
  Task<Result<std::vector<Node>>> others();
  // Chooses a node for a conversation that has no owner. Another node is chosen only if it accepts
  // a connection.
  Task<Result<Node>> place();
  // An empty `name` means this node.
  Task<Result<Node>> drain(const Authority* who, std::string name);

 private:
  Task<> keep_lease();
  Task<Result<>> renew_once(int64_t lease_ms);

  Loop& loop_;
  db::NodeQueries queries_;
  Node self_;
  std::optional<Admission> admission_;
  Peers peers_;
  Listener listener_;
  // The cluster's nodes, as of the last renewal.
  std::vector<Node> known_;
  Clock::time_point good_until_ = Clock::time_point::max();
  Clock::time_point in_touch_since_ = Clock::now();
  int64_t last_change_ = 0;
  Mutex catching_up_;
  Event changed_;
  std::optional<SideTask> keeping_;
  std::optional<Worker> renewer_;
  bool is_leaving_ = false;
  bool is_deposed_ = false;
};

}  // namespace carrel::cluster

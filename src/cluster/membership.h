#pragma once

#include <random>
#include "cluster/node_queries.h"
#include "cluster/peers.h"
#include "lib/net/tcp.h"

namespace carrel::cluster {

// What a daemon has once it has joined.
struct Admission {
  Node node;
  db::Epoch epoch;
  std::chrono::milliseconds lease{};
  // When the lease was asked for, which is before the database began to count it.
  Clock::time_point asked;
  // For the lease alone, so that no other work can make it late.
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
    // Another node has taken it for lost. Nothing that it holds in memory is true any more.
    std::function<void()> deposed;
    std::function<Task<Result<>>(db::Change)> changed;
  };
  // Call this before anything shared is loaded.
  Task<Result<>> open(Listener listener);
  // It gets no new conversations from now on.
  void begin_draining();
  // Gives the lease up, so that others need not wait for its end.
  Task<> leave();

  bool is_shared() const { return admission_.has_value(); }
  const Node& self() const { return self_; }
  Peers& peers() { return peers_; }
  std::string bucket() const { return admission_ ? admission_->bucket : ""; }
  Clock::duration lease() const { return admission_ ? admission_->lease : Clock::duration(); }

  // When its sandboxes must stand still. That is well before any other node may take over.
  Clock::time_point good_until() const { return good_until_; }
  Result<> check_lease() const;
  // False soon after the database was away, when the others may not have had time to renew.
  bool can_tell_loss() const { return Clock::now() >= in_touch_since_ + lease() && check_lease(); }

  // Takes in what other nodes have stored until now.
  Task<Result<>> catch_up();
  Task<Result<std::vector<Node>>> nodes();
  // Those with a lease.
  Task<Result<std::vector<Node>>> others();
  // A node for a conversation that has none, which has just answered.
  Task<Result<Node>> place();
  // With no name, this one.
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
  // As of the last renewal.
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

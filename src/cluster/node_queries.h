#pragma once

#include "db/executor.h"
#include "db/postgres.h"
#include "model/conversation/nodes.h"

namespace carrel::db {

struct Change {
  int64_t number = 0;
  bool is_own = false;
  Topic topic = Topic::token;
  std::string name;
};

// The functions below use the node's row and the cluster's row. They block, and work only on
// PostgreSQL.

// What all nodes must agree on.
struct ClusterFacts {
  // The key with which nodes authenticate to each other.
  std::string link_key;
  // Identifies the operator's key, so that a node with a different key is noticed.
  std::string key_check;
  std::string bucket;
  bool has_whole_id_range = false;
};

// Stores each fact of `ours` that the cluster lacks, and returns the cluster's facts.
Result<ClusterFacts> settle_facts(Database& database, const ClusterFacts& ours);
// Registers the node and raises its epoch, so that an earlier daemon of that node can no longer
// write.
Result<Epoch> enrol(Database& database, const Node& node, int64_t lease_ms);
// Renews the lease and returns the node's state, which an operator may have changed. Returns
// nullopt if `epoch` is stale.
Result<std::optional<Node::State>> renew(Database& database, const Epoch& epoch, const Node& node,
                                         int64_t lease_ms);
Result<std::vector<Node>> select_nodes(Database& database, std::string_view clause,
                                       std::initializer_list<Database::Value> values);

class NodeQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<std::vector<Node>>> list_nodes();
  Task<Result<>> ask_to_drain(std::string node);
  // If `number` is -1, returns one change, which only carries the newest change's number.
  Task<Result<std::vector<Change>>> changes_after(int64_t number);
  // Deletes day-old changes, expired claims, and nodes that own nothing and have been away for a
  // day.
  Task<Result<>> prune();
};

}  // namespace carrel::db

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

// A node's own row, and the cluster's. These calls block, and are for PostgreSQL alone.

// What all nodes must agree on.
struct ClusterFacts {
  // With which nodes prove themselves to each other.
  std::string link_key;
  // It tells the operator's key from any other.
  std::string key_check;
  std::string bucket;
  bool has_whole_id_range = false;
};

// Stores those of ours that the cluster has none of yet, and returns the cluster's.
Result<ClusterFacts> settle_facts(Database& database, const ClusterFacts& ours);
// Raises its epoch, so that nothing of an earlier daemon's can be written.
Result<Epoch> enrol(Database& database, const Node& node, int64_t lease_ms);
// Nothing if the epoch has passed. Otherwise its state, which an operator may have changed.
Result<std::optional<Node::State>> renew(Database& database, const Epoch& epoch, const Node& node,
                                         int64_t lease_ms);
Result<std::vector<Node>> select_nodes(Database& database, std::string_view clause,
                                       std::initializer_list<Database::Value> values);

class NodeQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<std::vector<Node>>> list_nodes();
  Task<Result<>> ask_to_drain(std::string node);
  // After -1, one that has only the number of the newest.
  Task<Result<std::vector<Change>>> changes_after(int64_t number);
  // Changes, and nodes that have been away, after a day.
  Task<Result<>> prune();
};

}  // namespace carrel::db

#pragma once

#include "cluster/membership.h"
#include "lib/base/home.h"
#include "model/config/daemon_settings.h"
#include "programs/carreld/listeners.h"

namespace carrel {

// The daemon's database and, in a cluster, this node's admission and its port for other nodes.
struct DatabaseSetup {
  std::unique_ptr<db::Database> database;
  std::optional<cluster::Admission> admission;
  std::optional<Port> port_for_nodes;
};

Node this_node(const DaemonSettings& settings);
std::string secret_key_file(const Home& home, const DaemonSettings& settings);

// These three functions block. find_database_setup() joins the cluster if the settings have a
// database URL.
Result<DatabaseSetup> find_database_setup(const Home& home, const DaemonSettings& settings);
// Checks that the cluster's database and bucket are usable, and changes nothing but the schema.
Result<> check_can_join(const DaemonSettings& settings);
// Copies everything from SQLite to the cluster's database, and marks the state folder as a node's.
Result<> move_to_cluster(const Home& home, const DaemonSettings& settings);

// The ids of the tokens that are revoked in another database. Empty if that cannot be read.
std::vector<std::string> tokens_revoked_in(const std::string& database);

}  // namespace carrel

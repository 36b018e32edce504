#pragma once

#include "cluster/membership.h"
#include "lib/base/home.h"
#include "model/config/daemon_settings.h"
#include "programs/carreld/listeners.h"

namespace carrel {

// The daemon's database, and what comes with one that it shares.
struct DatabaseSetup {
  std::unique_ptr<db::Database> database;
  std::optional<cluster::Admission> admission;
  std::optional<Port> port_for_nodes;
};

Node this_node(const DaemonSettings& settings);
std::string secret_key_file(const Home& home, const DaemonSettings& settings);

// These block. With a database's URL in the settings, the first joins its cluster.
Result<DatabaseSetup> find_database_setup(const Home& home, const DaemonSettings& settings);
// Finds what would stop that, and changes nothing but the schema.
Result<> rehearse_joining(const DaemonSettings& settings);
// Moves all that SQLite has to that database, and makes the state folder a node's.
Result<> move_to_cluster(const Home& home, const DaemonSettings& settings);

}  // namespace carrel

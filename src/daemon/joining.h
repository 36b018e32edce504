#pragma once

#include "base/home.h"
#include "cluster/membership.h"
#include "core/daemon_settings.h"
#include "daemon/entrances.h"

namespace carrel {

// The daemon's database, and what comes with one that it shares.
struct Footing {
  std::unique_ptr<store::Database> database;
  std::optional<cluster::Admission> admission;
  std::optional<Port> port_for_nodes;
};

Node this_node(const DaemonSettings& settings);
std::string secret_key_file(const Home& home, const DaemonSettings& settings);

// These block. With a database's URL in the settings, the first joins its cluster.
Result<Footing> find_footing(const Home& home, const DaemonSettings& settings);
// Finds what would stop that, and changes nothing but the schema.
Result<> rehearse_joining(const DaemonSettings& settings);
// Moves all that SQLite has to that database, and makes the state folder a node's.
Result<> move_to_cluster(const Home& home, const DaemonSettings& settings);

}  // namespace carrel

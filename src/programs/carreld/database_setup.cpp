#include "programs/carreld/database_setup.h"

#include <sys/stat.h>
#include <unistd.h>

#include "backends/remote/install_name.h"
#include "cluster/blob_replicator.h"
#include "db/moving.h"
#include "db/sqlite.h"
#include "egress/secrets.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "lib/crypto/crypto.h"
#include "model/plan/layout.h"
#include "model/plan/machine.h"

namespace carrel {

namespace {

// The file that identifies the cluster to which this state folder belongs.

Task<> try_bucket(Loop* loop, std::string bucket, Result<>* outcome) {
  *outcome = co_await cluster::check_bucket(loop, std::move(bucket));
}

Result<> require_usable_bucket(const std::string& bucket) {
  Result<> outcome;
  if (bucket.empty()) return outcome;
  Loop loop;
  loop.run(try_bucket(&loop, bucket, &outcome));
  if (outcome) return outcome;
  return fail(Code::invalid_request,
              concat("cannot write to ", quote(bucket), ": ", outcome.error().message),
              outcome.error().hint);
}

Result<db::ClusterFacts> own_facts(const Home& home, const DaemonSettings& settings) {
  const std::string file = secret_key_file(home, settings);
  if (!settings.secret_key.empty()) CARREL_CHECK(read_file(file, 4096));
  CARREL_TRY(const std::string key, read_secret_key(file));
  CARREL_TRY(const HostIds ids, own_host_ids());
  return db::ClusterFacts{random_bytes(32), key.empty() ? "" : keyed_hash(key, "check"),
                          settings.bucket, ids.whole_range};
}

Result<> check_agreement(const db::ClusterFacts& ours, const db::ClusterFacts& theirs) {
  if (ours.key_check != theirs.key_check)
    return fail(
        Code::invalid_request,
        concat("the cluster's secrets are sealed with ",
               ours.key_check.empty() ? "a key that this node was not given" : "another key"),
        "give every node the same file with --secret-key");
  if (!ours.bucket.empty() && ours.bucket != theirs.bucket)
    return fail(Code::invalid_request, concat("the cluster's bucket is ", quote(theirs.bucket)),
                "leave --bucket out");
  if (ours.has_whole_id_range != theirs.has_whole_id_range)
    return fail(
        Code::invalid_request,
        concat("the cluster's nodes run as ", theirs.has_whole_id_range ? "root" : "ordinary users",
               ", whose sandboxes' files have other owners"),
        "run this one in the same way");
  return {};
}

// A node reads the cluster's bucket only at startup, so the first bucket can be set only while all
// nodes are stopped.
Result<> check_none_lacks_bucket(db::Database& database) {
  std::vector<std::string> names;
  CARREL_CHECK(
      database.query("SELECT name FROM nodes, cluster_facts WHERE bucket = '' AND state <> 2", {},
                     [&](const db::Row& row) { names.push_back(printable(row.text(0))); }));
  if (names.empty()) return {};
  return fail(
      Code::conflict,
      "the cluster has no bucket yet, and these nodes have not been stopped: " + join(names, ", "),
      "stop every node with `carrel drain`, and then start the first with --bucket");
}

// Refuses to join if the folder's conversations are in SQLite or in another cluster, because they
// would seem to be gone.
Result<> check_folder_may_join(const Home& home, const std::string& mark) {
  const std::string known = read_file(home.cluster_file(), 4096).value_or("");
  if (!trim(known).empty() && trim(known) != mark)
    return fail(Code::conflict,
                concat("the state folder ", quote(home.path()), " belongs to another cluster"),
                "check the database's URL, or use another CARREL_HOME");
  if (exists(home.cluster_file()) || !exists(home.database())) return {};
  CARREL_TRY(db::Sqlite old, db::open_database(home.database()));
  bool has_any = false;
  CARREL_CHECK(
      old.query("SELECT 1 FROM conversations UNION SELECT 1 FROM environment_revisions UNION "
                "SELECT 1 FROM tokens UNION SELECT 1 FROM secrets UNION SELECT 1 FROM images UNION "
                "SELECT 1 FROM bundles UNION SELECT 1 FROM rentals",
                {}, [&](const db::Row&) { has_any = true; }));
  if (!has_any) return {};
  return fail(Code::conflict,
              concat("the state folder ", quote(home.path()), " has a database of its own"),
              "move that with `carrel migrate --database URL`, or use another CARREL_HOME");
}

// A new database would give each known conversation an empty workspace, in silence.
Result<> check_database_is_not_lost(const Home& home) {
  const std::string disks = resolve_against(home.sandboxes(), layout::kDisks);
  struct stat status{};
  if ((::stat(home.database().c_str(), &status) == 0 && status.st_size > 0) ||
      names_in(disks).empty())
    return {};
  return fail(Code::not_found,
              concat("the state folder has conversations' files, and ", quote(home.database()),
                     " is missing or empty"),
              concat("nothing was changed; put it back, use `carrel restore`, or move ",
                     quote(home.sandboxes()),
                     " elsewhere to start afresh; in its disks/, each file `owner` says whose "
                     "files those are"));
}

Result<DatabaseSetup> join_cluster(const Home& home, const DaemonSettings& settings) {
  CARREL_TRY(auto database, db::Postgres::open(settings.database));
  CARREL_TRY(const db::ClusterFacts ours, own_facts(home, settings));
  CARREL_CHECK(require_usable_bucket(ours.bucket));
  db::ClusterFacts facts;
  std::string mark;
  // These steps share a transaction, so that a node which is refused leaves none of its settings
  // behind.
  const auto agree = [&]() -> Result<> {
    if (!ours.bucket.empty()) CARREL_CHECK(check_none_lacks_bucket(*database));
    CARREL_TRY(facts, db::settle_facts(*database, ours));
    mark = to_hex(keyed_hash(facts.link_key, "name"));
    CARREL_CHECK(check_folder_may_join(home, mark));
    return check_agreement(ours, facts);
  };
  CARREL_CHECK(database->transaction(agree));
  if (ours.bucket.empty()) CARREL_CHECK(require_usable_bucket(facts.bucket));
  CARREL_CHECK(replace_file(home.cluster_file(), mark + "\n", 0600));

  Port port;
  CARREL_TRY(port.listener,
             net::listen_on(settings.node_address.value_or(Address{database->own_address(), 0})));
  CARREL_TRY(port.tls, net::Tls::with_shared_key(facts.link_key, net::Tls::Side::server));
  cluster::Admission admission{
      .node = this_node(settings), .lease = settings.lease, .bucket = facts.bucket};
  CARREL_TRY(admission.as_client,
             net::Tls::with_shared_key(facts.link_key, net::Tls::Side::client));
  CARREL_TRY(admission.node.id, remote::read_install_name(home.path()));
  admission.node.address = port.listener.address.text();
  CARREL_TRY(admission.connection, db::Postgres::open(settings.database));
  admission.connection->wait_at_most(
      std::max<Clock::duration>(settings.lease / 3, std::chrono::seconds(1)));
  admission.asked = Clock::now();
  CARREL_TRY(admission.epoch, db::enrol(*database, admission.node, settings.lease.count()));
  database->hold(admission.epoch);
  database->wait_at_most(std::chrono::seconds(5));
  return DatabaseSetup{std::move(database), std::move(admission), std::move(port)};
}

}  // namespace

Node this_node(const DaemonSettings& settings) {
  return {.name = settings.node_name.empty() ? to_utf8(host_name()) : settings.node_name,
          .version = std::string(kVersion),
          .capacity = static_cast<int64_t>(settings.capacity.in_all)};
}

std::string secret_key_file(const Home& home, const DaemonSettings& settings) {
  return settings.secret_key.empty() ? home.secret_key() : settings.secret_key;
}

Result<DatabaseSetup> find_database_setup(const Home& home, const DaemonSettings& settings) {
  if (!settings.database.empty()) return join_cluster(home, settings);
  if (exists(home.cluster_file()))
    return fail(Code::daemon_unavailable,
                concat("the state folder ", quote(home.path()),
                       " is that of a cluster's node, which is not running"),
                "start it with `carrel serve --database URL`, or set CARREL_URL to another node");
  CARREL_CHECK(check_database_is_not_lost(home));
  CARREL_TRY(db::Sqlite database, db::open_database(home.database()));
  return DatabaseSetup{std::make_unique<db::Sqlite>(std::move(database))};
}

std::vector<std::string> tokens_revoked_in(const std::string& database) {
  std::vector<std::string> ids;
  if (Result<db::Sqlite> opened = db::Sqlite::open(database))
    std::ignore = opened->query("SELECT id FROM tokens WHERE revoked_ms <> 0", {},
                                [&](const db::Row& row) { ids.push_back(row.text(0)); });
  return ids;
}

Result<> check_can_join(const DaemonSettings& settings) {
  if (settings.database.empty()) return {};
  CARREL_CHECK(db::Postgres::open(settings.database));
  return require_usable_bucket(settings.bucket);
}

Result<> move_to_cluster(const Home& home, const DaemonSettings& settings) {
  if (exists(home.cluster_file()) || !exists(home.database()))
    return fail(Code::not_found,
                concat("the state folder ", quote(home.path()), " has no database of its own"),
                "there is nothing to move; start it with `carrel serve --database URL`");
  CARREL_TRY(const auto to, db::Postgres::open(settings.database));
  CARREL_TRY(db::Sqlite from, db::open_database(home.database()));
  Node node = this_node(settings);
  CARREL_TRY(node.id, remote::read_install_name(home.path()));
  CARREL_CHECK(db::copy_install(from, *to, node));
  // The SQLite database is left unchanged, so that the move can be undone right away.
  return replace_file(home.cluster_file(), "", 0600);
}

}  // namespace carrel

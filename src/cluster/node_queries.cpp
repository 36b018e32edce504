#include "cluster/node_queries.h"

#include "lib/base/text.h"

namespace carrel::db {

Result<ClusterFacts> settle_facts(Database& database, const ClusterFacts& ours) {
  ClusterFacts facts;
  CARREL_CHECK(database.query(
      "INSERT INTO cluster_facts AS old VALUES (1, ?1, ?2, ?3, ?4, 0) ON CONFLICT (id) DO UPDATE "
      "SET key_check = coalesce(nullif(old.key_check, ''), ?2), bucket = "
      "coalesce(nullif(old.bucket, ''), ?3) RETURNING link_key, key_check, bucket, whole_range",
      {ours.link_key, ours.key_check, ours.bucket, int64_t{ours.has_whole_id_range}},
      [&](const Row& row) {
        facts = {row.text(0), row.text(1), row.text(2), row.number(3) != 0};
      }));
  return facts;
}

Result<Epoch> enrol(Database& database, const Node& node, int64_t lease_ms) {
  Epoch epoch{node.id};
  CARREL_CHECK(database.query(
      "INSERT INTO nodes AS old VALUES (?1, 1, ?2, ?3, ?4, 0, carrel_now() + ?5, 0, ?6) ON "
      "CONFLICT (id) DO UPDATE SET epoch = old.epoch + 1, name = ?2, address = ?3, version = ?4, "
      "state = 0, lease_until_ms = carrel_now() + ?5, sandboxes = 0, capacity = ?6 RETURNING epoch",
      {node.id, node.name, node.address, node.version, lease_ms, node.capacity},
      [&](const Row& row) { epoch.number = row.number(0); }));
  return epoch;
}

Result<std::optional<Node::State>> renew(Database& database, const Epoch& epoch, const Node& node,
                                         int64_t lease_ms) {
  std::optional<Node::State> state;
  CARREL_CHECK(database.query(
      "UPDATE nodes SET lease_until_ms = carrel_now() + ?, state = greatest(state, ?), sandboxes = "
      "? WHERE id = ? AND epoch = ? RETURNING state",
      {lease_ms, int64_t{std::to_underlying(node.state)}, node.sandboxes, epoch.node, epoch.number},
      [&](const Row& row) { state = static_cast<Node::State>(row.number(0)); }));
  return state;
}

Result<std::vector<Node>> select_nodes(Database& database, std::string_view clause,
                                       std::initializer_list<Database::Value> values) {
  std::vector<Node> nodes;
  CARREL_CHECK(database.query(concat("SELECT id, name, address, version, state, (lease_until_ms > "
                                     "carrel_now())::int, sandboxes, capacity FROM nodes ",
                                     clause),
                              values, [&](const Row& row) {
                                const bool is_live = row.number(5) != 0;
                                nodes.push_back({row.text(0), row.text(1), row.text(2), row.text(3),
                                                 static_cast<Node::State>(row.number(4)), is_live,
                                                 is_live ? row.number(6) : 0, row.number(7)});
                              }));
  return nodes;
}

Task<Result<std::vector<Node>>> NodeQueries::list_nodes() {
  const auto job = [&] { return select_nodes(database_, "ORDER BY name, lease_until_ms", {}); };
  co_return co_await worker_.run(job);
}

Task<Result<>> NodeQueries::ask_to_drain(std::string node) {
  return query("UPDATE nodes SET state = 1 WHERE id = ? AND state = 0", {node});
}

Task<Result<std::vector<Change>>> NodeQueries::changes_after(int64_t number) {
  return select_all(
      number < 0
          ? "SELECT revision, ?1, 0, ?1 FROM cluster_facts WHERE ?2 < 0"
          : "SELECT seq, node, topic, name FROM changes WHERE seq > ?2 AND ?1 <> '' ORDER BY seq",
      {node_, number}, [this](const Row& row) {
        return Change{row.number(0), row.text(1) == node_, static_cast<Topic>(row.number(2)),
                      row.text(3)};
      });
}

Task<Result<>> NodeQueries::prune() {
  const auto write = [&]() -> Result<> {
    CARREL_CHECK(database_.query(
        "DELETE FROM changes WHERE seq IN (SELECT seq FROM changes WHERE time_ms < carrel_now() - "
        "86400000 AND seq < (SELECT revision FROM cluster_facts) FOR UPDATE SKIP LOCKED)",
        {}));
    CARREL_CHECK(
        database_.query("DELETE FROM owners WHERE (tenant, conversation) IN (SELECT tenant, "
                        "conversation FROM owners o WHERE next_look_ms > 0 AND next_look_ms < "
                        "carrel_now() AND NOT EXISTS (SELECT 1 FROM conversations WHERE tenant = "
                        "o.tenant AND id = o.conversation) FOR UPDATE SKIP LOCKED)",
                        {}));
    return database_.query(
        "DELETE FROM nodes WHERE id IN (SELECT id FROM nodes n WHERE lease_until_ms < carrel_now() "
        "- 86400000 AND NOT EXISTS (SELECT 1 FROM owners WHERE node = n.id) FOR UPDATE SKIP "
        "LOCKED)",
        {});
  };
  co_return co_await transaction(write);
}

}  // namespace carrel::db

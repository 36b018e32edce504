#include "cluster/owner_queries.h"

#include "cluster/node_queries.h"
#include "cluster/tree_queries.h"
#include "events/event_queries.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "services/conversations/booking_queries.h"
#include "services/conversations/conversation_queries.h"

namespace carrel::db {

namespace {

// A disk gets a new name when it moves, so that the folder left on its old node can never be
// mistaken for it. That folder is deleted once the saved copy has been restored, or after a week.
Result<std::string> move_saved_disk(Database& database, const std::string& disk, int64_t generation,
                                    std::string_view old_node) {
  std::string name = random_id();
  CARREL_CHECK(database.query(
      "UPDATE saved_trees SET name = ?, generation = ? WHERE kind = 'disks' AND name = ?",
      {name, generation, disk}));
  CARREL_CHECK(database.query("UPDATE chores SET awaits = ? WHERE awaits = ?", {name, disk}));
  if (!old_node.empty())
    CARREL_CHECK(database.query(
        "INSERT INTO chores VALUES (?, ?, carrel_now() + 604800000, ?) ON CONFLICT DO NOTHING",
        {old_node, disk, name}));
  return name;
}

}  // namespace

Task<Result<std::optional<Node>>> OwnerQueries::find_owner(ConversationKey key) {
  const auto job = [&] {
    return select_nodes(
        database_, "WHERE id = (SELECT node FROM owners WHERE tenant = ? AND conversation = ?)",
        {key.tenant, key.id});
  };
  CARREL_CO_TRY(const std::vector<Node> found, co_await worker_.run(job));
  co_return found.empty() ? std::nullopt : std::optional(found.front());
}

Task<Result<>> OwnerQueries::add_owners(std::vector<Conversation>* rows) {
  const auto take = [&](const Row& row) {
    const ConversationKey key{row.text(0), row.text(1)};
    const auto each = std::ranges::lower_bound(*rows, key, {}, &Conversation::key);
    if (each == rows->end() || each->key() != key) return;
    each->node = row.text(2);
    each->is_running_there = each->awake && row.number(3) != 0;
  };
  const auto job = [&] {
    return database_.query(
        "SELECT tenant, conversation, name, (id <> ? AND lease_until_ms > carrel_now())::int FROM "
        "owners JOIN nodes ON id = node WHERE (tenant, conversation) >= (?, ?) AND (tenant, "
        "conversation) <= (?, ?)",
        {node_, rows->front().tenant, rows->front().id, rows->back().tenant, rows->back().id},
        take);
  };
  if (rows->empty()) co_return Result<>();
  co_return co_await worker_.run(job);
}

Task<Result<>> OwnerQueries::claim(ConversationKey key, std::string node) {
  // This write need not wait for the disk, because the write of the conversation's row follows and
  // does.
  const auto write = [&] {
    return database_.query(
        "INSERT INTO owners VALUES (?, ?, ?, carrel_now() + 86400000) ON CONFLICT DO NOTHING",
        {key.tenant, key.id, node});
  };
  co_return co_await transaction(write, Database::Durability::unsynced);
}

Result<> OwnerQueries::move_files(const Takeover& takeover, Conversation conversation,
                                  bool node_has_stopped) {
  const ConversationKey& key = takeover.key;
  CARREL_TRY(const auto bookings, read_bookings(database_, "b.conversation = ?1", key.id));
  if (bookings.contains(key.id))
    conversation.booking = std::make_shared<Booking>(bookings.at(key.id).booking);
  std::map<std::string, bool> snapshots;
  OrphanedConversation orphan{.conversation = conversation, .node_has_stopped = node_has_stopped};
  const auto take_snapshot = [&](const Row& row) {
    snapshots[row.text(0)] = row.number(2) != 0;
    if (row.number(2) == 0) orphan.unsaved_snapshots.push_back(row.text(1));
  };
  CARREL_CHECK(
      database_.query("SELECT disk, name, (SELECT count(*) FROM saved_trees t WHERE kind = 'disks' "
                      "AND t.name = s.disk) FROM snapshots s WHERE tenant = ? AND conversation = ?",
                      {key.tenant, key.id}, take_snapshot));
  CARREL_TRY(orphan.saved, read_saved_tree(database_, "disks", conversation.disk));
  CARREL_TRY(Takeover::Verdict verdict, takeover.decide(orphan));

  const auto leave_to_old_node = [&](const std::string& disk) {
    return disk.empty() ? Result<>() : add_chore(database_, takeover.from, disk, 0);
  };
  Conversation& next = verdict.conversation;
  CARREL_CHECK(leave_to_old_node(std::exchange(next.discarded_disk, "")));
  if (next.disk.empty() && verdict.old_files_may_go)
    CARREL_CHECK(leave_to_old_node(conversation.disk));
  if (!next.disk.empty()) {
    CARREL_TRY(next.disk, move_saved_disk(database_, next.disk, next.generation,
                                          verdict.old_files_may_go ? takeover.from : ""));
  }
  for (const auto& [disk, is_saved] : snapshots) {
    if (is_saved) {
      CARREL_TRY(const std::string name, move_saved_disk(database_, disk, 0, takeover.from));
      CARREL_CHECK(database_.query(
          "UPDATE snapshots SET disk = ? WHERE tenant = ? AND conversation = ? AND disk = ?",
          {name, key.tenant, key.id, disk}));
    } else {
      CARREL_CHECK(database_.query(
          "DELETE FROM snapshots WHERE tenant = ? AND conversation = ? AND disk = ?",
          {key.tenant, key.id, disk}));
    }
  }
  CARREL_CHECK(write_conversation(database_, next));
  return verdict.event.type.empty() ? Result<>()
                                    : EventQueries(executor_).insert_event({key, verdict.event});
}

Task<Result<>> OwnerQueries::take_over(const Takeover* takeover) {
  const ConversationKey& key = takeover->key;
  const auto write = [&]() -> Result<> {
    bool has_same_owner = false;
    CARREL_CHECK(database_.query(
        "SELECT 1 FROM owners WHERE tenant = ? AND conversation = ? AND node = ? FOR UPDATE",
        {key.tenant, key.id, takeover->from}, [&](const Row&) { has_same_owner = true; }));
    if (!has_same_owner) return {};
    std::optional<Node::State> state;
    CARREL_CHECK(database_.query(
        "UPDATE nodes SET epoch = epoch + 1, state = CASE WHEN state = 2 THEN 2 ELSE 3 END WHERE "
        "id = ? AND lease_until_ms <= carrel_now() RETURNING state",
        {takeover->from},
        [&](const Row& row) { state = static_cast<Node::State>(row.number(0)); }));
    if (!state) return {};
    CARREL_TRY(auto conversation, read_conversation(database_, key));
    if (conversation)
      CARREL_CHECK(move_files(*takeover, std::move(*conversation), state == Node::State::stopped));
    return database_.query("UPDATE owners SET node = ? WHERE tenant = ? AND conversation = ?",
                           {takeover->to, key.tenant, key.id});
  };
  co_return co_await transaction(write);
}

Task<Result<std::vector<ConversationKey>>> OwnerQueries::claim_overdue(int64_t limit) {
  // Each returned conversation's next check is postponed, so that those which must wait for their
  // node do not starve the rest.
  return select_all(
      "UPDATE owners SET next_look_ms = carrel_now() + 600000 WHERE (tenant, conversation) IN "
      "(SELECT o.tenant, o.conversation FROM nodes n JOIN owners o ON o.node = n.id JOIN "
      "conversations c ON c.tenant = o.tenant AND c.id = o.conversation LEFT JOIN bookings b ON "
      "b.conversation = c.id "
      "WHERE n.lease_until_ms < carrel_now() AND o.next_look_ms < carrel_now() AND (c.disk <> '' "
      "AND c.last_active_ms + c.reset_after_ms < carrel_now() OR b.state = 0 AND b.end_ms < "
      "carrel_now()) LIMIT ? FOR UPDATE OF o SKIP LOCKED) RETURNING tenant, conversation",
      {limit}, [](const Row& row) { return ConversationKey{row.text(0), row.text(1)}; });
}

}  // namespace carrel::db

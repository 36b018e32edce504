#include "lib/async/log.h"
#include "lib/base/text.h"
#include "model/plan/plan.h"
#include "services/conversations/conversations.h"
#include "services/conversations/turn.h"

namespace carrel {

// The part of Conversations that shares them with other nodes: who has each, and the copy of its
// files that lets another take over.
namespace {

constexpr Metric kTakeovers{
    "carrel_takeovers_total",
    "Conversations taken from a node without a lease, by what became of their files."};
constexpr int64_t kChoresAtOnce = 100;

Result<db::Takeover::Verdict> verdict_on(const OrphanedConversation& stranded, const Node& owner) {
  const Recovery recovery = recovery_for(stranded);
  if (recovery == Recovery::wait)
    return node_unavailable(concat("the conversation's files are on the node ", quote(owner.name),
                                   ", which is ", owner.state_name()),
                            "start that node again, or give the files up with `carrel reset`");
  db::Takeover::Verdict verdict{stranded.conversation,
                                recovery == Recovery::move || stranded.gives_up_files};
  if (recovery == Recovery::move && stranded.unsaved_snapshots.empty()) return verdict;
  Conversation& next = verdict.conversation;
  const std::string cause = concat("its node ", quote(owner.name), " was ", owner.state_name());
  const NoticeText notice_text = with_lost_snapshots(
      recovery == Recovery::move ? restarted_because(cause)
      : stranded.saved           ? went_back_to(stranded.saved->saved_ms, cause)
                       : reset_because(cause + ", and no copy of its files had been saved"),
      stranded.unsaved_snapshots);
  next.awake = false;
  // Its last use was not stored.
  next.last_active_ms = unix_milliseconds();
  if (recovery == Recovery::start_blank) forget_files(next);
  note_loss(next, notice_text);
  verdict.event = {.time_ms = unix_milliseconds(),
                   .type = "notice",
                   .details = Details()
                                  .add("reason", reason_name(notice_text.reason))
                                  .add("text", notice_text.for_user)
                                  .json()};
  return verdict;
}

}  // namespace

Task<Result<>> Conversations::take_from(Node owner, ConversationKey key, Claim claim) {
  if (owner.state != Node::State::stopped && !membership_.can_tell_loss())
    co_return node_unavailable(
        concat("the node ", quote(owner.name), " has no lease, and may be about to renew it"));
  CARREL_CO_TRY(const Node heir, co_await choose_node(claim));
  std::optional<bool> lost_files;
  const auto decide = [&, has_bucket = replicator_.has_bucket()](
                          OrphanedConversation stranded) -> Result<db::Takeover::Verdict> {
    stranded.has_bucket = has_bucket;
    stranded.gives_up_files =
        claim.giving_up != nullptr && require_shell(*claim.giving_up) &&
        require_environment(*claim.giving_up, stranded.conversation.environment);
    CARREL_TRY(auto verdict, verdict_on(stranded, owner));
    lost_files = !verdict.event.type.empty();
    return verdict;
  };
  const db::Takeover takeover{key, owner.id, heir.id, decide};
  CARREL_CO_CHECK(co_await store_.take_over(&takeover));
  if (!lost_files) co_return Result<>();
  metrics_.count(kTakeovers, *lost_files ? R"(files="lost")" : R"(files="whole")");
  log_info("moved a conversation", Details()
                                       .add("tenant", key.tenant)
                                       .add("conversation", key.id)
                                       .add("from", owner.name)
                                       .add("to", heir.name)
                                       .add("lost_files", *lost_files));
  co_return Result<>();
}

Task<Result<Node>> Conversations::choose_node(Claim claim) {
  if (claim.may_be_elsewhere) co_return co_await membership_.place();
  if (closed_) co_return node_unavailable("this node is stopping");
  co_return membership_.self();
}

Task<Result<bool>> Conversations::make_ours(ConversationKey key, Claim claim) {
  // Each round follows a change of owner, so more than a few mean that nodes come and go.
  for (int round = 0; round < 4; ++round) {
    CARREL_CO_TRY(const std::optional<Node> owner, co_await store_.find_owner(key));
    if (owner && owner->id == membership_.self().id) co_return true;
    if (owner && owner->is_live) co_return owned_by(*owner);
    if (!owner && !claim.may_make) co_return false;
    if (owner) {
      CARREL_CO_CHECK(co_await take_from(*owner, key, claim));
    } else {
      CARREL_CO_TRY(const Node chosen, co_await choose_node(claim));
      CARREL_CO_CHECK(co_await store_.claim(key, chosen.id));
    }
  }
  co_return node_unavailable("the conversation keeps changing nodes");
}

Task<Result<>> Conversations::remove_anywhere(Who who, std::string id) {
  const Result<> removed = co_await remove(who, id);
  if (!is_elsewhere(removed)) co_return removed;
  const std::string target =
      concat("/v1/conversations/", net::percent_encode(id), "?tenant=", who->scope.tenant);
  CARREL_CO_CHECK(
      co_await membership_.peers().ask(removed.error().message, *who, "DELETE", target));
  co_return Result<>();
}

Task<Result<>> Conversations::fetch_files(Slot* slot) {
  const std::string disk = slot->stored ? slot->stored->disk : "";
  if (!replicator_.has_bucket() || disk.empty() || replicator_.is_here(layout::kDisks, disk))
    co_return Result<>();
  CARREL_CO_TRY(auto saved, co_await store_.find_saved_tree(std::string(layout::kDisks), disk));
  if (saved && saved->generation < slot->stored->generation) {
    Conversation next = *slot->stored;
    note_loss(next, went_back_to(saved->saved_ms, "its node no longer had the newer ones"));
    CARREL_CO_CHECK(co_await store_change(slot, next));
    saved->generation = next.generation;
    CARREL_CO_CHECK(co_await store_.save_tree(*saved));
  }
  co_return co_await replicator_.obtain(layout::kDisks, disk);
}

void Conversations::renew_leases() {
  for (LiveSandbox* guest : guests_) guest->hold_until(membership_.good_until());
}

void Conversations::owe_copy(const ConversationKey& key) {
  if (!replicator_.has_bucket()) return;
  unsaved_.insert(key);
  if (when_unsaved_) when_unsaved_();
}

Task<Result<std::map<std::string, int64_t>>> Conversations::disks_at_rest(const Turn* turn) {
  std::map<std::string, int64_t> disks;
  const Conversation* stored = turn->stored();
  if (stored == nullptr) co_return disks;
  CARREL_CO_TRY(const std::vector<Snapshot> snapshots, co_await store_.list_snapshots(turn->key()));
  for (const Snapshot& each : snapshots) disks[each.disk] = 0;
  if (!stored->awake) disks[stored->disk] = stored->generation;
  std::erase_if(disks, [this](const auto& each) {
    return each.first.empty() || !replicator_.is_here(layout::kDisks, each.first);
  });
  co_return disks;
}

// The turn is held while a disk is read, and not while the bucket is waited for.
Task<Result<bool>> Conversations::save_one_disk(ConversationKey key) {
  std::optional<cluster::Archive> archive;
  std::pair<std::string, int64_t> chosen;
  {
    CARREL_CO_TRY(const Turn turn, co_await take_turn(key));
    CARREL_CO_TRY(const auto disks, co_await disks_at_rest(&turn));
    for (const auto& [disk, generation] : disks) {
      CARREL_CO_TRY(const auto saved,
                    co_await store_.find_saved_tree(std::string(layout::kDisks), disk));
      if (saved && saved->generation >= generation) continue;
      CARREL_CO_TRY(const auto files, co_await provider_.open_disk(disk));
      CARREL_CO_TRY(archive, co_await replicator_.pack(files, true));
      chosen = {disk, generation};
      break;
    }
  }
  if (!archive) co_return false;
  CARREL_CO_TRY(SavedTree tree,
                co_await replicator_.upload(*archive, layout::kDisks, chosen.first));
  tree.generation = chosen.second;
  CARREL_CO_TRY(const Turn turn, co_await take_turn(key));
  // It may have been reset or removed meanwhile.
  if (!replicator_.is_here(layout::kDisks, tree.name)) {
    CARREL_CO_CHECK(co_await store_.doom_object(tree.object, 0));
    co_return true;
  }
  CARREL_CO_CHECK(co_await store_.save_tree(tree));
  event_log_.record(
      key, "saved",
      Details()
          .add("generation", tree.generation)
          .add("snapshot", turn.stored() == nullptr || turn.stored()->disk != tree.name));
  co_return true;
}

Task<Result<>> Conversations::save_files() {
  Result<> outcome;
  for (const ConversationKey& key : std::set(unsaved_)) {
    if (unsaved_.erase(key) == 0) continue;
    Result<bool> more = true;
    while (more.value_or(false)) more = co_await save_one_disk(key);
    if (more) continue;
    unsaved_.insert(key);
    outcome = fail(more.error().code,
                   concat("the files of ", quote(key.id), " are not saved: ", more.error().message),
                   more.error().hint);
    // The others would fare no better.
    if (is_retryable(more.error().code)) break;
  }
  co_return outcome;
}

Task<Result<>> Conversations::tidy_after_takeovers() {
  const std::string& self = membership_.self().id;
  for (bool more = true; more;) {
    CARREL_CO_TRY(const std::vector<std::string> disks,
                  co_await store_.claim_chores(self, kChoresAtOnce));
    for (const std::string& disk : disks) {
      CARREL_CO_CHECK(co_await remove_disk(disk));
      CARREL_CO_CHECK(co_await store_.finish_chore(self, disk));
    }
    more = std::ssize(disks) == kChoresAtOnce;
  }
  if (!membership_.can_tell_loss()) co_return Result<>();
  // Nobody may ever ask for these, and their time is up. A turn takes each over, for the reaper.
  CARREL_CO_TRY(const std::vector<ConversationKey> overdue,
                co_await store_.claim_overdue(kChoresAtOnce));
  for (const ConversationKey& key : overdue) std::ignore = co_await take_turn(key);
  co_return Result<>();
}

}  // namespace carrel

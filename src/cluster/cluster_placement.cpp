#include "cluster/cluster_placement.h"

#include "lib/async/log.h"
#include "lib/base/text.h"

namespace carrel::cluster {
namespace {

constexpr Metric kTakeovers{
    "carrel_takeovers_total",
    "Conversations taken from a node without a lease, by what became of their files."};

Result<db::Takeover::Verdict> verdict_on(const OrphanedConversation& orphan, const Node& owner) {
  const Recovery recovery = recovery_for(orphan);
  if (recovery == Recovery::wait)
    return node_unavailable(concat("the conversation's files are on the node ", quote(owner.name),
                                   ", which is ", owner.state_name()),
                            "start that node again, or give the files up with `carrel reset`");
  db::Takeover::Verdict verdict{orphan.conversation,
                                recovery == Recovery::move || orphan.gives_up_files};
  if (recovery == Recovery::move && orphan.unsaved_snapshots.empty()) return verdict;
  Conversation& next = verdict.conversation;
  const std::string cause = concat("its node ", quote(owner.name), " was ", owner.state_name());
  const NoticeText notice_text = with_lost_snapshots(
      recovery == Recovery::move ? restarted_because(cause)
      : orphan.saved             ? went_back_to(orphan.saved->saved_ms, cause)
                     : reset_because(cause + ", and no copy of its files had been saved"),
      orphan.unsaved_snapshots);
  next.awake = false;
  // The time of the conversation's last use was not stored.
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

Task<Result<>> ClusterPlacement::take_from(Node owner, ConversationKey key, Claim claim) {
  if (owner.state != Node::State::stopped && !membership_.can_tell_loss())
    co_return node_unavailable(
        concat("the node ", quote(owner.name), " has no lease, and may be about to renew it"));
  CARREL_CO_TRY(const Node new_owner, co_await choose_node(claim));
  std::optional<bool> lost_files;
  const auto decide = [&, has_bucket = replicator_.has_bucket()](
                          OrphanedConversation orphan) -> Result<db::Takeover::Verdict> {
    orphan.has_bucket = has_bucket;
    orphan.gives_up_files = claim.giving_up != nullptr && require_shell(*claim.giving_up) &&
                            require_environment(*claim.giving_up, orphan.conversation.environment);
    CARREL_TRY(auto verdict, verdict_on(orphan, owner));
    lost_files = !verdict.event.type.empty();
    return verdict;
  };
  const db::Takeover takeover{key, owner.id, new_owner.id, decide};
  CARREL_CO_CHECK(co_await queries_.take_over(&takeover));
  if (!lost_files) co_return Result<>();
  metrics_.count(kTakeovers, *lost_files ? R"(files="lost")" : R"(files="whole")");
  log_info("moved a conversation", Details()
                                       .add("tenant", key.tenant)
                                       .add("conversation", key.id)
                                       .add("from", owner.name)
                                       .add("to", new_owner.name)
                                       .add("lost_files", *lost_files));
  co_return Result<>();
}

Task<Result<Node>> ClusterPlacement::choose_node(Claim claim) {
  if (claim.may_be_elsewhere) co_return co_await membership_.place();
  if (is_closed_) co_return node_unavailable("this node is stopping");
  co_return membership_.self();
}

Task<Result<bool>> ClusterPlacement::claim(ConversationKey key, Claim claim) {
  // Each round follows a change of owner, so more than a few mean that nodes come and go.
  for (int round = 0; round < 4; ++round) {
    CARREL_CO_TRY(const std::optional<Node> owner, co_await queries_.find_owner(key));
    if (owner && owner->id == membership_.self().id) co_return true;
    if (owner && owner->is_live) co_return owned_by(*owner);
    if (!owner && !claim.may_make) co_return false;
    if (owner) {
      CARREL_CO_CHECK(co_await take_from(*owner, key, claim));
    } else {
      CARREL_CO_TRY(const Node chosen, co_await choose_node(claim));
      CARREL_CO_CHECK(co_await queries_.claim(key, chosen.id));
    }
  }
  co_return node_unavailable("the conversation keeps changing nodes");
}

void ClusterPlacement::files_rewritten(const ConversationKey& key) {
  backups_.files_rewritten(key);
}

}  // namespace carrel::cluster

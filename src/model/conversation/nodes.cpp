#include "model/conversation/nodes.h"

#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/providers.h"

namespace carrel {

std::string_view Node::state_name() const {
  if (state == State::stopped) return "stopped";
  if (!is_live) return "lost";
  return state == State::ready ? "ready" : "draining";
}

const Node* least_loaded(std::span<const Node* const> few) {
  const auto load = [](const Node* node) {
    return std::pair(node->capacity > 0 && node->sandboxes >= node->capacity, node->sandboxes);
  };
  const Node* best = nullptr;
  for (const Node* node : few) {
    if (node->takes_work() && (best == nullptr || load(node) < load(best))) best = node;
  }
  return best;
}

Recovery recovery_for(const OrphanedConversation& orphan) {
  const Conversation& conversation = orphan.conversation;
  const bool is_whole =
      conversation.disk.empty() ||
      (orphan.saved && !conversation.awake && orphan.saved->generation >= conversation.generation);
  // Files on a remote provider (a disk name with a colon) outlast the node, and only that node can
  // reach them.
  const bool may_come_back =
      orphan.node_has_stopped || !orphan.has_bucket || is_remote_disk(conversation.disk);
  if (may_come_back && !orphan.gives_up_files && (!is_whole || !orphan.unsaved_snapshots.empty()))
    return Recovery::wait;
  if (is_whole) return Recovery::move;
  return orphan.saved ? Recovery::go_back : Recovery::start_blank;
}

NoticeText went_back_to(int64_t saved_ms, std::string_view cause) {
  const std::string fact = concat("The sandbox's files were put back to those saved at ",
                                  format_time(saved_ms), ", because ", cause, ". ");
  return {Reason::sandbox_reset, fact + "Its processes, and later changes, are gone.",
          fact +
              "Processes, and files and packages from after that, are gone, whatever the "
              "transcript says: check before relying on them, and tell the user.",
          true};
}

NoticeText with_lost_snapshots(NoticeText notice_text, std::span<const std::string> names) {
  if (names.empty()) return notice_text;
  const std::string more =
      concat(" These snapshots had not been saved, and are gone: ", join(names, ", "), ".");
  notice_text.for_user += more;
  notice_text.for_model += more;
  return notice_text;
}

std::unexpected<Error> owned_by(const Node& owner) {
  return fail(Code::owned_elsewhere, owner.address,
              "the conversation has moved to that node; nothing was run, so connect again");
}

std::unexpected<Error> node_unavailable(std::string message, std::string hint) {
  return fail(Code::node_unavailable, std::move(message), std::move(hint));
}

}  // namespace carrel

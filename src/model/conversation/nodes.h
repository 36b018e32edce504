#pragma once

#include <optional>
#include <span>
#include <string>
#include "model/conversation/conversation.h"

namespace carrel {

// One daemon of a cluster, as the database records it.
struct Node {
  // The numeric values are stored.
  enum class State : uint8_t { ready, draining, stopped, lost };

  // Taken from the node's state folder, so the id is the same after a restart.
  std::string id;
  std::string name;
  // The HOST:PORT at which other nodes reach this node.
  std::string address;
  std::string version;
  State state = State::ready;
  // True if the node's lease has not expired, by the database's clock.
  bool is_live = true;
  int64_t sandboxes = 0;
  // Zero for no limit.
  int64_t capacity = 0;

  std::string_view state_name() const;
  bool takes_work() const { return is_live && state == State::ready; }
};

// Among the nodes that take work, returns the one with the fewest sandboxes, preferring nodes that
// are below their capacity. The earlier node wins a tie. Returns null if no node takes work.
const Node* least_loaded(std::span<const Node* const> few);

// A tree of files in the bucket.
struct SavedTree {
  // `kind` is the folder that holds trees of this kind, and `name` is the tree's name in that
  // folder.
  std::string kind;
  std::string name;
  std::string object;
  std::string digest;
  // For a conversation's files: the generation of the last sandbox that changed them.
  int64_t generation = 0;
  int64_t saved_ms = 0;
};

// A conversation whose node has lost its lease, with the facts that recovery_for() decides from.
struct OrphanedConversation {
  const Conversation& conversation;
  std::optional<SavedTree> saved;
  // The names of the snapshots that are not in the bucket.
  std::vector<std::string> unsaved_snapshots;
  // The node was stopped on request, and so is expected to come back.
  bool node_has_stopped = false;
  bool has_bucket = false;
  // The caller is about to reset or remove the conversation.
  bool gives_up_files = false;
};
enum class Recovery : uint8_t { move, wait, go_back, start_blank };
Recovery recovery_for(const OrphanedConversation& orphan);

// `cause` must read well after the word "because".
NoticeText went_back_to(int64_t saved_ms, std::string_view cause);
NoticeText with_lost_snapshots(NoticeText notice_text, std::span<const std::string> names);

// This error is not a failure: it tells the frontend to send the request to the owner's address.
std::unexpected<Error> owned_by(const Node& owner);
std::unexpected<Error> node_unavailable(std::string message,
                                        std::string hint = "nothing was run; try again");

template <class T>
bool is_elsewhere(const Result<T>& outcome) {
  return !outcome && outcome.error().code == Code::owned_elsewhere;
}

}  // namespace carrel

#pragma once

#include <optional>
#include <span>
#include <string>
#include "model/conversation/conversation.h"

namespace carrel {

// One daemon of a cluster, as the database has it.
struct Node {
  // The numbers are stored.
  enum class State : uint8_t { ready, draining, stopped, lost };

  // Its state folder's, so that it is the same after a restart.
  std::string id;
  std::string name;
  // HOST:PORT, for other nodes.
  std::string address;
  std::string version;
  State state = State::ready;
  // Its lease has not run out, by the database's clock.
  bool is_live = true;
  int64_t sandboxes = 0;
  // Zero for no limit.
  int64_t capacity = 0;

  std::string_view state_name() const;
  bool takes_work() const { return is_live && state == State::ready; }
};

// Of those that take work, one with room and the fewest sandboxes. The earlier wins a tie.
const Node* least_loaded(std::span<const Node* const> few);

// A tree of files in the bucket.
struct SavedTree {
  // The folder that such trees are in, and its name there.
  std::string kind;
  std::string name;
  std::string object;
  std::string digest;
  // For a conversation's files: of the last sandbox that had changed them.
  int64_t generation = 0;
  int64_t saved_ms = 0;
};

// What becomes of a conversation whose node has no lease.
struct OrphanedConversation {
  const Conversation& conversation;
  std::optional<SavedTree> saved;
  // By their names.
  std::vector<std::string> unsaved_snapshots;
  // It stopped on request, and so is expected back.
  bool node_has_stopped = false;
  bool has_bucket = false;
  // The caller is about to reset or remove it.
  bool gives_up_files = false;
};
enum class Recovery : uint8_t { move, wait, go_back, start_blank };
Recovery recovery_for(const OrphanedConversation& stranded);

// `cause` completes "because".
NoticeText went_back_to(int64_t saved_ms, std::string_view cause);
NoticeText with_lost_snapshots(NoticeText notice_text, std::span<const std::string> names);

// It is no failure: the frontend sends the request to that address instead.
std::unexpected<Error> owned_by(const Node& owner);
std::unexpected<Error> node_unavailable(std::string message,
                                        std::string hint = "nothing was run; try again");

template <class T>
bool is_elsewhere(const Result<T>& outcome) {
  return !outcome && outcome.error().code == Code::owned_elsewhere;
}

}  // namespace carrel

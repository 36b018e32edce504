#pragma once

#include "services/conversations/conversations.h"
#include "services/conversations/reaper.h"

namespace carrel {

// What takes the room in this daemon's state folder, and the pruning of idle conversations.
class DiskUsage {
 public:
  DiskUsage(const ConversationDependencies& deps, Conversations& conversations, Reaper& reaper)
      : deps_(deps), conversations_(conversations), reaper_(reaper) {}

  struct Item {
    std::string_view kind;
    // Empty for what belongs to no conversation.
    ConversationKey key;
    uint64_t bytes = 0;
    int64_t last_active_ms = 0;
    // Why pruning has spared the conversation.
    std::string kept_because;
  };

  // The largest come first.
  Task<Result<std::vector<Item>>> measure(Who who);
  // Resets every tenant's conversations that have been idle for that long, and lists them.
  Task<Result<std::vector<Item>>> prune(Who who, std::chrono::milliseconds idle, bool is_trial);

 private:
  using Sizes = std::map<std::string, uint64_t>;

  Task<Result<Sizes>> folder_sizes();

  const ConversationDependencies& deps_;
  Conversations& conversations_;
  Reaper& reaper_;
};

}  // namespace carrel

#pragma once

#include "model/conversation/project_summary.h"
#include "services/conversations/conversations.h"

namespace carrel {

// What `ls` and `show` say beyond a conversation's row. Nothing here wakes a sandbox, or waits for
// a conversation's lock. What cannot be told, or the caller may not know, is left unset.
class Overviews {
 public:
  Overviews(const ConversationDependencies& deps, ConversationRegistry& registry,
            SpecResolver& resolver)
      : deps_(deps), registry_(registry), resolver_(resolver), queries_(deps.database) {}

  struct Listed {
    // The source of its project, or else of its first writable mount.
    std::string folder;
    std::optional<AuditEvent> last_prompt;
    // Without the files that it shares with snapshots and forks.
    std::optional<uint64_t> bytes;
    std::optional<uint64_t> changes;
    bool has_commits = false;
    bool has_other_work = false;
  };
  // One for each view. Only the most recently used conversations are looked into.
  Task<std::vector<Listed>> list(Who who, const std::vector<ConversationView>* views);

  struct Shown {
    std::optional<ProjectSummary> project;
    // The hosts and paths that were allowed for this conversation alone.
    std::vector<std::string> allowed;
    std::optional<std::vector<uint16_t>> ports;
    // Its sandbox started with other mounts than its environment has now.
    bool has_old_mounts = false;
  };
  Task<Shown> show(Who who, const Conversation* row);

 private:
  Task<> look_into(Who who, const ConversationView* view, Listed* listed);
  Task<std::optional<ProjectSummary>> project_of(const Conversation* row);

  const ConversationDependencies& deps_;
  ConversationRegistry& registry_;
  SpecResolver& resolver_;
  db::ConversationQueries queries_;
};

}  // namespace carrel

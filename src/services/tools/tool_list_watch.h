#pragma once

#include "services/tools/gateway.h"

namespace carrel::tools {

// Detects when the tool list that a session was last given becomes stale.
class ToolListWatch {
 public:
  explicit ToolListWatch(Loop& loop) : list_changed_(loop) {}

  void remember_listing(const ConversationKey& key, const SandboxFacts& facts);
  // The MCP servers that the session last used.
  void follow(const std::shared_ptr<Servers>& servers) { last_servers_ = servers; }
  bool has_servers() const { return !last_servers_.expired(); }

  // Each overload counts a change if its event makes the last listing stale.
  void consider(const Environment& revision);
  void consider(const ConversationKey& woken, const ResolvedBundles& bundles);
  void consider(const Servers* changed);
  uint64_t list_changes() const { return list_changes_; }
  Event& list_changed() { return list_changed_; }

 private:
  struct Listed {
    ConversationKey key;
    std::string environment;
    std::shared_ptr<const ToolSettings> settings;
    bool has_shell = true;
    std::string bundles;
  };

  void count_list_change();

  std::optional<Listed> listed_;
  std::weak_ptr<Servers> last_servers_;
  uint64_t list_changes_ = 0;
  Event list_changed_;
};

}  // namespace carrel::tools

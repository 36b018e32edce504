#include "services/tools/tool_list_watch.h"

namespace carrel::tools {

void ToolListWatch::remember_listing(const ConversationKey& key, const SandboxFacts& facts) {
  listed_ = {key, facts.environment.name, facts.environment.tools, facts.environment.shell_tools,
             facts.bundles->fingerprint()};
}

void ToolListWatch::count_list_change() {
  if (!std::exchange(listed_, std::nullopt)) return;
  ++list_changes_;
  list_changed_.notify();
}

void ToolListWatch::consider(const Environment& revision) {
  if (listed_ && listed_->environment == revision.name &&
      (*listed_->settings != *revision.tools || listed_->has_shell != revision.shell_tools))
    count_list_change();
}

void ToolListWatch::consider(const ConversationKey& woken, const ResolvedBundles& bundles) {
  if (listed_ && listed_->key == woken && listed_->bundles != bundles.fingerprint())
    count_list_change();
}

void ToolListWatch::consider(const Servers* changed) {
  if (last_servers_.lock().get() == changed) count_list_change();
}

}  // namespace carrel::tools

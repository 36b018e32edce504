#include "services/tools/gateway.h"

#include <algorithm>

#include "services/tools/tool_session.h"

namespace carrel::tools {

std::vector<std::shared_ptr<Upstream>> Servers::match(std::vector<ToolServer> wanted) {
  used_ = Clock::now();
  std::vector<std::shared_ptr<Upstream>> matched;
  for (ToolServer& server : wanted) {
    const auto found = std::ranges::find_if(
        upstreams_, [&](const auto& each) { return each->server() == server; });
    const auto on_change = [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->on_change_(self.get());
    };
    matched.push_back(found != upstreams_.end()
                          ? *found
                          : std::make_shared<Upstream>(shared_, std::move(server), on_change));
  }
  // A server that is dropped here stops when its last call ends.
  upstreams_ = matched;
  return matched;
}

void Servers::stop(const std::string& cause) {
  for (const auto& each : upstreams_) each->stop(cause);
}

bool Servers::is_forgettable(Clock::time_point now) const {
  return now - used_ > std::chrono::hours(24) &&
         std::ranges::none_of(upstreams_, &Upstream::is_running);
}

Gateway::Gateway(const Parts& parts)
    : parts_(parts), shared_{parts.loop, parts.http_client, parts.secrets, logins_} {
  parts.signals.revised.subscribe([this](const Environment& revision) {
    for (const auto& [id, each] : tool_sessions_) each->list_watch().consider(revision);
  });
  parts.signals.woken.subscribe([this](const ConversationKey& key, const ResolvedBundles& bundles) {
    const auto [first, last] = tool_sessions_.equal_range(key.id);
    for (auto each = first; each != last; ++each) each->second->list_watch().consider(key, bundles);
  });
  parts.signals.stopped.subscribe(
      [this](const ConversationKey& key, bool is_removed) { stop_servers_of(key, is_removed); });
}

std::shared_ptr<Servers> Gateway::new_servers() {
  return std::make_shared<Servers>(shared_, [this](const Servers* changed) {
    for (const auto& [id, each] : tool_sessions_) each->list_watch().consider(changed);
  });
}

std::shared_ptr<Servers> Gateway::servers_of(const ConversationKey& key,
                                             const std::string& environment) {
  std::shared_ptr<Servers>& servers = servers_[{key, environment}];
  if (!servers) servers = new_servers();
  return servers;
}

void Gateway::stop_servers_of(const ConversationKey& key, bool is_removed) {
  for (auto each = servers_.lower_bound({key, ""});
       each != servers_.end() && each->first.first == key;) {
    each->second->stop("was stopped with its conversation");
    each = is_removed ? servers_.erase(each) : std::next(each);
  }
}

void Gateway::restart_servers_at(const std::string& url) {
  for (Upstream* each : std::set(shared_.all)) {
    if (shared_.all.contains(each) && each->server().endpoint.url == url)
      each->restart("was stopped, because its login has changed");
  }
}

void Gateway::check_time() {
  const auto now = Clock::now();
  for (Upstream* each : shared_.all) each->stop_if_idle(now);
  std::erase_if(servers_, [&](const auto& each) { return each.second->is_forgettable(now); });
}

void Gateway::close() {
  shared_.closed = true;
  for (const auto& [id, each] : tool_sessions_) each->cancel_paused_calls();
  for (Upstream* each : shared_.all) each->stop("was stopped with the daemon");
}

}  // namespace carrel::tools

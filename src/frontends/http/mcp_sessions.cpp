#include "frontends/http/mcp_sessions.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/crypto/crypto.h"

namespace carrel::frontends::http {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostForOneConversation = 64;
constexpr size_t kMostRemoved = 256;
constexpr auto kLongestUnusedSession = 24h;

}  // namespace

McpSessions::McpSessions(const Services& services) : services_(services) {
  services_.conversation_services.signals.stopped.subscribe(
      [this](const ConversationKey& key, bool is_removed) {
        if (is_removed) note_removal(key);
      });
}

void McpSessions::note_removal(const ConversationKey& conversation) {
  if (!sessions_.contains(conversation) || std::ranges::count(removed_, conversation) > 0) return;
  removed_.push_back(conversation);
  if (removed_.size() <= kMostRemoved) return;
  sessions_.erase(removed_.front());
  removed_.pop_front();
}

void McpSessions::add(const ConversationKey& conversation, const std::string& id) {
  std::erase(removed_, conversation);
  const auto now = Clock::now();
  if (now - pruned_ > 10min) {
    pruned_ = now;
    for (auto& [key, sessions] : sessions_) {
      std::erase_if(sessions, [&](const auto& each) {
        return now - each.second.used > kLongestUnusedSession;
      });
    }
    std::erase_if(sessions_, [](const auto& each) { return each.second.empty(); });
  }
  Sessions& sessions = sessions_[conversation];
  if (sessions.size() >= kMostForOneConversation) {
    sessions.erase(
        std::ranges::min_element(sessions, {}, [](const auto& each) { return each.second.used; }));
  }
  const Target target{.conversation = conversation.id, .must_exist = true};
  Session& session = sessions[id] = {.tool_session = std::make_shared<tools::ToolSession>(
                                         services_.gateway, target, tools::Frontend::mcp),
                                     .used = now};
  if (!id.empty())
    session.server = std::make_shared<mcp::Server>(services_.loop, session.tool_session);
}

std::string McpSessions::open(const ConversationKey& conversation) {
  std::string id = to_hex(random_bytes(16));
  add(conversation, id);
  return id;
}

std::optional<McpSessions::Session> McpSessions::find(const ConversationKey& conversation,
                                                      const std::string& id) {
  if (id.empty() && !sessions_[conversation].contains(id)) add(conversation, id);
  const auto known = sessions_.find(conversation);
  if (known == sessions_.end() || !known->second.contains(id)) return std::nullopt;
  std::erase(removed_, conversation);
  Session& session = known->second.at(id);
  session.used = Clock::now();
  return session;
}

void McpSessions::close(const ConversationKey& conversation, const std::string& id) {
  const auto known = sessions_.find(conversation);
  if (known == sessions_.end()) return;
  const auto closed = known->second.extract(id);
  if (known->second.empty()) sessions_.erase(known);
  if (closed && closed.mapped().server) closed.mapped().server->cancel_all();
}

}  // namespace carrel::frontends::http

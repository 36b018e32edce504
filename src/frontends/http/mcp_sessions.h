#pragma once

#include <deque>
#include <map>

#include "frontends/common/services.h"
#include "frontends/mcp/server.h"

namespace carrel::frontends::http {

// What MCP clients keep between requests. A session carries no authority: each request brings its
// own, and finds only the sessions of a conversation that it may use.
class McpSessions {
 public:
  struct Session {
    std::shared_ptr<tools::ToolSession> tool_session;
    // Null in the session that a conversation's sessionless clients share, because their request
    // ids could collide.
    std::shared_ptr<mcp::Server> server;
    Clock::time_point used;
  };

  explicit McpSessions(const Services& services);
  McpSessions(const McpSessions&) = delete;
  McpSessions& operator=(const McpSessions&) = delete;

  // Returns the new id.
  std::string open(const ConversationKey& conversation);
  // An empty `id` finds the session that the conversation's sessionless clients share.
  std::optional<Session> find(const ConversationKey& conversation, const std::string& id);
  void close(const ConversationKey& conversation, const std::string& id);

 private:
  using Sessions = std::map<std::string, Session>;
  void add(const ConversationKey& conversation, const std::string& id);
  void note_removal(const ConversationKey& conversation);

  const Services& services_;
  std::map<ConversationKey, Sessions> sessions_;
  // The most recently removed conversations that have not been used since. Their sessions are kept,
  // to report the loss if a conversation with the same id is created.
  std::deque<ConversationKey> removed_;
  Clock::time_point pruned_ = Clock::now();
};

}  // namespace carrel::frontends::http

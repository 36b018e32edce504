#pragma once

#include <map>

#include "api/mcp/server.h"
#include "api/services.h"

namespace carrel::api::http {

// What MCP clients keep between requests. A session carries no authority: each request brings its
// own, and finds only the sessions of a conversation that it may use.
class McpSessions {
 public:
  struct Session {
    std::shared_ptr<tools::Workspace> workspace;
    // Null for the one that a conversation's clients without a session share, whose request ids
    // could collide.
    std::shared_ptr<mcp::Server> server;
    Clock::time_point used;
  };

  explicit McpSessions(const Services& services) : services_(services) {}

  // Returns the new id.
  std::string open(const ConversationKey& conversation);
  // With an empty id, the shared one.
  std::optional<Session> find(const ConversationKey& conversation, const std::string& id);
  void close(const ConversationKey& conversation, const std::string& id);

 private:
  using Sessions = std::map<std::string, Session>;
  void add(const ConversationKey& conversation, const std::string& id);

  const Services& services_;
  std::map<ConversationKey, Sessions> sessions_;
  Clock::time_point pruned_ = Clock::now();
};

}  // namespace carrel::api::http

#pragma once

#include "services/conversations/approvals.h"
#include "services/conversations/notices.h"
#include "services/jobs/jobs.h"
#include "services/tokens/tokens.h"
#include "services/tools/upstream/upstream.h"

namespace carrel::cells {
class Cells;
}

namespace carrel::tools {

class ToolSession;

// The MCP servers of one conversation, or of one sandbox that has no conversation.
class Servers : public LiveSandbox::Attachment, public std::enable_shared_from_this<Servers> {
 public:
  Servers(Upstream::SharedState& shared, std::function<void(const Servers*)> on_change)
      : shared_(shared), on_change_(std::move(on_change)) {}
  ~Servers() override { stop("is no longer needed"); }

  // Returns an Upstream for each wanted server, without starting any. An existing Upstream is
  // reused only if its settings are unchanged.
  std::vector<std::shared_ptr<Upstream>> match(std::vector<ToolServer> wanted);
  void stop(const std::string& cause);
  bool is_forgettable(Clock::time_point now) const;

 private:
  Upstream::SharedState& shared_;
  std::function<void(const Servers*)> on_change_;
  std::vector<std::shared_ptr<Upstream>> upstreams_;
  Clock::time_point used_ = Clock::now();
};

// The state that all tool sessions share. Frontends use the gateway through a ToolSession.
class Gateway {
 public:
  struct Parts {
    Loop& loop;
    Conversations& conversations;
    Notices& notices;
    ConversationSignals& signals;
    Approvals& approvals;
    const Tokens& tokens;
    Secrets& secrets;
    HttpClient& http_client;
    EventLog& event_log;
    Metrics& metrics;
    Budgets& budgets;
    jobs::Jobs& jobs;
    cells::Cells& cells;
  };

  explicit Gateway(const Parts& parts);
  const Parts& parts() const { return parts_; }
  Logins& logins() { return logins_; }
  // Starts the servers at `url` anew at their next use, as after a sign-in.
  void restart_servers_at(const std::string& url);

  std::shared_ptr<Servers> servers_of(const ConversationKey& key, const std::string& environment);
  std::shared_ptr<Servers> new_servers();
  // Every live ToolSession, keyed by its conversation's id.
  using ToolSessions = std::multimap<std::string, ToolSession*>;
  ToolSessions& tool_sessions() { return tool_sessions_; }

  // Call this at a steady interval.
  void check_time();
  // Stops every MCP server, and refuses to start more.
  void close();

 private:
  void stop_servers_of(const ConversationKey& key, bool is_removed);

  Parts parts_;
  Logins logins_{parts_.loop, parts_.http_client, parts_.secrets};
  Upstream::SharedState shared_;
  ToolSessions tool_sessions_;
  // The key includes the environment's name, because callers can name different environments until
  // the conversation is created.
  std::map<std::pair<ConversationKey, std::string>, std::shared_ptr<Servers>> servers_;
};

}  // namespace carrel::tools

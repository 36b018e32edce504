#pragma once

#include "services/tools/catalogue.h"
#include "services/tools/gateway.h"
#include "services/tools/session_notices.h"
#include "services/tools/tool_list_watch.h"

namespace carrel::tools {

struct ToolResult;
class ResumableCall;

// The callbacks that a turn adds to its harness's tool sessions.
struct TurnHooks {
  // Called when the session has answered MCP's tools/list.
  std::function<void()> on_listed;
  // Unset if nobody can answer client tools.
  std::function<Task<Result<ToolResult>>(std::string call, std::string tool, json::value arguments,
                                         Cancellation*)>
      answer;
};

// One client's state in the gateway: its sandbox, the working directory of bash, the tool list that
// it was last given, and the notices that its model has yet to get.
class ToolSession {
 public:
  ToolSession(Gateway& gateway, Target target, Frontend frontend);
  // For a program inside a sandbox. The session can use only that sandbox, and never keeps it
  // alive.
  ToolSession(Gateway& gateway, const ShimConnection& connection);
  ToolSession(const ToolSession&) = delete;
  ToolSession& operator=(const ToolSession&) = delete;
  ~ToolSession();

  const Gateway::Parts& parts() const { return gateway_.parts(); }
  const Target& target() const { return target_; }
  bool is_interactive() const { return principal_ ? principal_->interactive : target_.interactive; }
  Frontend frontend() const { return frontend_; }
  TurnHooks& turn_hooks() { return turn_hooks_; }
  ConversationKey key(const Authority& who) const {
    return {who.scope.tenant, target_.conversation.value_or(""), target_.label};
  }
  // Whether the conversation, and so an audit trail, existed when it was last looked up.
  bool has_trail() const { return has_trail_; }

  // Describes the session's sandbox without starting it.
  Task<Result<SandboxFacts>> facts(const Authority* who,
                                   Conversations::Look look = Conversations::Look::no_further);
  static SandboxFacts with_sandbox(SandboxFacts facts, const SandboxHandle& sandbox);
  Task<Result<std::shared_ptr<SandboxHandle>>> sandbox(const Authority* who, bool interactive);
  // How many different sandboxes the session has used.
  uint64_t starts() const { return starts_; }
  Task<> take_back(std::shared_ptr<SandboxHandle> sandbox);
  // Creates the conversation, for a call that needs no sandbox but must be in an audit trail.
  Task<Result<>> make_conversation(const Authority* who, const SandboxFacts* facts);

  const std::string& directory() const { return directory_; }
  void move_to(std::string directory) { directory_ = std::move(directory); }

  std::shared_ptr<Servers> servers(const Authority& who, const SandboxFacts& facts);
  // For a session inside a sandbox, a tool call's denials also count for the command that made the
  // call.
  void count_denials(const Denials& denials) const;
  void count_approval(const Approval& approval) const;

  // Each notice or remark is returned once, unless it is put back.
  Task<ResultPreamble> take_preamble(const Authority* who);
  SessionNotices& session_notices() { return session_notices_; }

  // tools/list cannot report missing servers, so this queues notices for the next tool result.
  void tell_of_missing(const Catalogue& catalogue);
  ToolListWatch& list_watch() { return list_watch_; }
  // The calls that wait between two requests of a stateless client, by their `requestState`.
  std::map<std::string, std::shared_ptr<ResumableCall>>& paused_calls() { return paused_calls_; }
  void cancel_paused_calls();

 private:
  // The sandbox that the session runs inside, or its throwaway sandbox. Null if there is none, or
  // it has ended.
  std::shared_ptr<LiveSandbox> own_guest() const;
  void meet(const Authority& who, const SandboxHandle& sandbox);

  Gateway& gateway_;
  Conversations& conversations_;
  Target target_;
  // The additions of `target_` that were applied to the last sandbox, for take_back() to restore.
  std::vector<Addition> additions_given_;
  Frontend frontend_;
  TurnHooks turn_hooks_;
  Clock::time_point connected_ = Clock::now();
  Mutex acquiring_;
  // Without a conversation, this reference is what keeps the sandbox alive.
  std::shared_ptr<SandboxHandle> own_;
  uint64_t own_uses_ = 0;
  std::weak_ptr<LiveSandbox> around_;
  std::shared_ptr<const Principal> principal_;
  uint32_t origin_ = 0;
  bool has_trail_ = false;
  uint64_t starts_ = 0;
  std::string disk_;
  int64_t generation_ = 0;
  std::string directory_;
  std::shared_ptr<Servers> own_servers_;
  SessionNotices session_notices_;
  ToolListWatch list_watch_;
  std::map<std::string, std::shared_ptr<ResumableCall>> paused_calls_;
  Gateway::ToolSessions::iterator entry_;
};

}  // namespace carrel::tools

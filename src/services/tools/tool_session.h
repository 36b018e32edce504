#pragma once

#include "services/tools/catalogue.h"
#include "services/tools/gateway.h"
#include "services/tools/session_notices.h"
#include "services/tools/tool_list_watch.h"

namespace carrel::tools {

struct ToolResult;

// What a turn adds to its harness's sessions.
struct TurnHooks {
  // Told when the tools have been given out as MCP lists them.
  std::function<void()> on_listed;
  // Unset if nobody can answer client tools.
  std::function<Task<Result<ToolResult>>(std::string call, std::string tool, json::value arguments,
                                         Cancellation*)>
      answer;
};

// One session's view of the gateway: which sandbox is its own, where bash stands in that, what it
// was last told that it has, and what the model has yet to hear.
class ToolSession {
 public:
  ToolSession(Gateway& gateway, Target target, Frontend frontend);
  // For a program in a sandbox. It has that sandbox or none, and never keeps it alive.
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
  // Whether its conversation was there at the last look.
  bool has_trail() const { return has_trail_; }

  // Starts no sandbox.
  Task<Result<SandboxFacts>> facts(const Authority* who,
                                   Conversations::Look look = Conversations::Look::no_further);
  static SandboxFacts with_sandbox(SandboxFacts facts, const SandboxHandle& sandbox);
  Task<Result<std::shared_ptr<SandboxHandle>>> sandbox(const Authority* who, bool interactive);
  // How many different sandboxes it has met.
  uint64_t starts() const { return starts_; }
  Task<> take_back(std::shared_ptr<SandboxHandle> sandbox);
  // For a call that needs no sandbox, and must still be in a trail.
  Task<Result<>> make_conversation(const Authority* who, const SandboxFacts* facts);

  const std::string& directory() const { return directory_; }
  void move_to(std::string directory) { directory_ = std::move(directory); }

  std::shared_ptr<Servers> servers(const Authority& who, const SandboxFacts& facts);
  // Inside the sandbox, what a call is denied is a denial of the command that made it.
  void count_denials(const Denials& denials) const;
  void count_approval(const Approval& approval) const;

  // Each piece is returned once, unless it is put back.
  Task<News> take_news(const Authority* who);
  SessionNotices& news() { return news_; }

  // A list has no place for what it leaves out, so that is told with the next result.
  void tell_of_missing(const Catalogue& catalogue);
  ToolListWatch& list_watch() { return list_watch_; }

 private:
  // The one that it is inside of, or has to itself. Null if that has ended, or there is none.
  std::shared_ptr<LiveSandbox> own_guest() const;
  void meet(const Authority& who, const SandboxHandle& sandbox);

  Gateway& gateway_;
  Conversations& conversations_;
  Target target_;
  // Those of the target that the last sandbox took.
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
  SessionNotices news_;
  ToolListWatch list_watch_;
  Gateway::ToolSessions::iterator entry_;
};

}  // namespace carrel::tools

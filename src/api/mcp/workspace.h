#pragma once

#include "conversations/conversations.h"

namespace carrel::api::mcp {

// What one MCP session knows of its sandbox: which one it last used, where bash stands in it, and
// what the model has yet to be told.
class Workspace {
 public:
  Workspace(Loop& loop, Conversations& conversations, Target target);

  // Starts no sandbox.
  Task<Result<SandboxFacts>> facts();
  Task<Result<std::shared_ptr<Sandbox>>> sandbox();

  const std::string& directory() const { return directory_; }
  void move_to(std::string directory) { directory_ = std::move(directory); }

  // Sentences that must lead the next tool result. Each is returned once.
  std::vector<std::string> take_news() { return std::exchange(news_, {}); }

 private:
  void notice_change(const Sandbox& sandbox);

  Conversations& conversations_;
  Target target_;
  Clock::time_point connected_ = Clock::now();
  Mutex acquiring_;
  // Without a conversation, this reference is what keeps the sandbox alive.
  std::shared_ptr<Sandbox> own_;
  std::string disk_;
  int64_t generation_ = 0;
  std::string directory_{kWorkspace};
  std::vector<std::string> news_;
};

}  // namespace carrel::api::mcp

#pragma once

#include "api/services.h"
#include "conversations/conversations.h"

namespace carrel::api::mcp {

// What must lead a tool result.
struct News {
  // Stored, and to be acknowledged once they have been written.
  std::vector<Notice> notices;
  // What concerns this session alone.
  std::vector<std::string> remarks;
};

// What one MCP session knows of its sandbox: which one it last used, where bash stands in it, and
// what the model has yet to be told.
class Workspace {
 public:
  Workspace(const Services& services, Target target);

  Loop& loop() const { return services_.loop; }
  Approvals& approvals() const { return services_.approvals; }
  const Target& target() const { return target_; }

  // Starts no sandbox.
  Task<Result<SandboxFacts>> facts(const Authority* who);
  Task<Result<std::shared_ptr<Sandbox>>> sandbox(const Authority* who);

  const std::string& directory() const { return directory_; }
  void move_to(std::string directory) { directory_ = std::move(directory); }

  // Each piece is returned once.
  Task<News> take_news(const Authority* who);
  void put_back(const News& news);

 private:
  void notice_change(const Sandbox& sandbox);

  const Services& services_;
  Conversations& conversations_;
  Target target_;
  Clock::time_point connected_ = Clock::now();
  Mutex acquiring_;
  // Without a conversation, this reference is what keeps the sandbox alive.
  std::shared_ptr<Sandbox> own_;
  std::string disk_;
  int64_t generation_ = 0;
  std::string directory_{kWorkspace};
  std::vector<std::string> remarks_;
  bool has_mounts_ = false;
  std::set<std::string> delivered_;
  // A loss that this session has met, and the last one that a stored notice has told it of.
  struct Lost {
    Reason loss;
    int64_t generation;
  };
  std::optional<Lost> met_;
  std::optional<Reason> told_;
};

}  // namespace carrel::api::mcp

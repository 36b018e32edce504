#pragma once

#include <deque>

#include "services/conversations/conversations.h"

namespace carrel {

struct Approval {
  enum class Status : uint8_t { pending, approved, denied };

  std::string id;
  ConversationKey conversation;
  std::string environment;
  DenialKind kind = DenialKind::network;
  // A host, a path or a tool's name.
  std::string target;
  // A tool call's arguments, as JSON. The approval is for one call with exactly these.
  std::string arguments;
  // Any further effect that approving would have; may be empty.
  std::string caveat;
  // The agent's own words.
  std::string reason;
  int64_t created_ms = 0;
  int64_t expires_ms = 0;
  Status status = Status::pending;
  // Completes "denied, because".
  std::string cause;
  // The denial that was recorded, if the request was denied.
  std::optional<Denial> denial;

  std::string_view status_name() const;
  // The question to show to the person who decides.
  std::string question() const;
  // See Denial.
  std::string subject() const;
};

// Requests to widen a boundary or to call a tool, and their answers. Like its asker, a request does
// not outlive the daemon. What was asked and decided is kept in the conversation's event log.
class Approvals {
 public:
  struct Asked {
    DenialKind kind = DenialKind::network;
    std::string target;
    std::string reason;
    // If false, the request is denied at once.
    bool can_ask = false;
    // If true, the request's events belong to the running turn.
    bool by_agent = false;
  };

  Approvals(Loop& loop, Conversations& conversations, EventLog& event_log)
      : conversations_(conversations), event_log_(event_log), changed_(loop) {}

  // Returns null if the boundary already allows the target. The sandbox is busy until the request
  // is settled.
  Result<std::shared_ptr<const Approval>> request(Who who, std::shared_ptr<SandboxHandle> sandbox,
                                                  const Asked& asked);
  struct AskedCall {
    ConversationKey conversation;
    const Environment& environment;
    std::string tool;
    std::string arguments;
    bool can_ask = false;
    bool by_agent = false;
  };
  Result<std::shared_ptr<const Approval>> request(Who who, const AskedCall& asked);
  // Uses up an approved request. Returns true only the first time.
  bool spend(const std::string& id);
  // Returns when the request is no longer pending. Cancelling denies the request.
  Task<> wait(std::shared_ptr<const Approval> approval, Cancellation* cancellation);

  // Denies the request if it is still pending.
  void withdraw(const std::string& id, std::string cause);

  // The pending requests that the caller may see, oldest first.
  std::vector<Approval> list(const Authority& who) const;
  // Also finds a request that was settled recently.
  Result<std::shared_ptr<const Approval>> find(const Authority& who, const std::string& id) const;
  // Only an admin may approve. After an approval, this returns once the sandbox has the access.
  Task<Result<Approval>> decide(Who who, std::string id, bool approve);

  // Runs until close(), and denies the requests that have timed out or whose sandbox has ended.
  Task<> keep_watch();
  void close();

 private:
  struct Entry : Approval {
    // Neither is set for a tool.
    Addition wanted;
    std::shared_ptr<SandboxHandle> sandbox;
    bool being_approved = false;
    bool by_agent = false;
    bool spent = false;
  };

  std::shared_ptr<Entry> enter(Who who, std::shared_ptr<Entry> made,
                               std::chrono::milliseconds patience, bool can_ask);
  std::shared_ptr<Entry> entry(const Authority& who, const std::string& id) const;
  void deny(Entry& entry, std::string cause, const Details& by = {});
  void settle(Entry& entry, Approval::Status status, const Details& by);
  void write(const Entry& entry, std::string_view type, const Details& details);
  void record(const Entry& entry, const Details& by);

  Conversations& conversations_;
  EventLog& event_log_;
  std::deque<std::shared_ptr<Entry>> entries_;
  Event changed_;
  bool closed_ = false;
};

}  // namespace carrel

#pragma once

#include <deque>

#include "conversations/conversations.h"

namespace carrel {

struct Approval {
  enum class Status : uint8_t { pending, approved, denied };

  std::string id;
  ConversationKey conversation;
  std::string environment;
  Addition wanted;
  // What else an approval would bring about; perhaps nothing.
  std::string caveat;
  // The agent's own words.
  std::string reason;
  int64_t created_ms = 0;
  int64_t expires_ms = 0;
  Status status = Status::pending;
  // Completes "denied, because".
  std::string cause;
  // What was recorded when it was denied.
  std::optional<Denial> denial;

  std::string_view status_name() const;
};

// Requests to widen a boundary, and their answers. A request lives only as long as the daemon, as
// its asker does; what was asked and decided is in the conversation's trail.
class Approvals {
 public:
  using Who = const Authority*;
  struct Asked {
    DenialKind kind = DenialKind::network;
    std::string target;
    std::string reason;
    // Otherwise it is denied at once.
    bool can_ask = false;
  };

  Approvals(Loop& loop, Conversations& conversations, Journal& journal)
      : conversations_(conversations), journal_(journal), changed_(loop) {}

  // Null if the boundary allows it already. The sandbox is busy until the request is settled.
  Result<std::shared_ptr<const Approval>> request(Who who, std::shared_ptr<Sandbox> sandbox,
                                                  const Asked& asked);
  // Returns when it is no longer pending. Cancelling denies it.
  Task<> wait(std::shared_ptr<const Approval> approval, Cancellation* cancellation);

  // Denies it, if it still waits.
  void withdraw(const std::string& id, std::string cause);

  // The pending ones that the caller may see, oldest first.
  std::vector<Approval> list(const Authority& who) const;
  // Also one that was settled lately.
  Result<std::shared_ptr<const Approval>> find(const Authority& who, const std::string& id) const;
  // Only an admin approves. It returns when the sandbox has the access.
  Task<Result<Approval>> decide(Who who, std::string id, bool approve);

  // Denies what has waited too long, or lost its sandbox, until close().
  Task<> keep_watch();
  void close();

 private:
  struct Entry : Approval {
    std::shared_ptr<Sandbox> sandbox;
    bool being_approved = false;
  };

  std::shared_ptr<Entry> entry(const Authority& who, const std::string& id) const;
  void deny(Entry& entry, std::string cause, const Details& by = {});
  void settle(Entry& entry, Approval::Status status, const Details& by);
  void record(const Entry& entry, const Details& by);

  Conversations& conversations_;
  Journal& journal_;
  std::deque<std::shared_ptr<Entry>> entries_;
  Event changed_;
  bool closed_ = false;
};

}  // namespace carrel

#pragma once

#include <vector>
#include "lib/async/loop.h"
#include "model/conversation/conversation.h"

namespace carrel {

class ConversationLock;

// What a caller allows when it asks for a conversation that no running node owns.
struct Claim {
  bool may_make = false;
  // If false, a new or orphaned conversation goes to this node.
  bool may_be_elsewhere = false;
  // A caller who is about to reset or remove the conversation, and so need not wait for its files.
  const Authority* giving_up = nullptr;
};

// Decides which daemon has a conversation and its files. This base is for a daemon that is alone,
// and has them all. cluster::ClusterPlacement overrides it.
class Placement {
 public:
  explicit Placement(std::string node_name) : node_name_(std::move(node_name)) {}
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;
  virtual ~Placement() = default;

  const std::string& node_name() const { return node_name_; }
  // Fails if this daemon may no longer act for its conversations.
  virtual Result<> check_lease() const { return {}; }
  // When this daemon's sandboxes must freeze, unless the lease is renewed.
  virtual Clock::time_point lease_end() const { return Clock::time_point::max(); }

  // Makes this daemon the owner, or fails with owned_by(). Returns false if the conversation does
  // not exist and may not be made.
  virtual Task<Result<bool>> claim(ConversationKey /*key*/, Claim /*claim*/) { co_return true; }
  // Fills in the node of each row. The rows are sorted by key.
  virtual Task<Result<>> add_owners(std::vector<Conversation>* /*rows*/) { co_return Result<>(); }

  // Brings a conversation's own files here, and stores a notice if only older ones are left.
  virtual Task<Result<>> fetch_files(const ConversationLock* /*lock*/) { co_return Result<>(); }
  virtual Task<Result<>> fetch_disk(std::string /*disk*/) { co_return Result<>(); }
  virtual Task<Result<>> forget_disk(std::string /*disk*/) { co_return Result<>(); }
  // Reports that the conversation has files at rest that other daemons may lack.
  virtual void files_changed(const ConversationKey& /*key*/) {}
  // The same, for files that have changed with no sandbox started since they were last at rest.
  virtual void files_rewritten(const ConversationKey& /*key*/) {}

 private:
  std::string node_name_;
};

}  // namespace carrel

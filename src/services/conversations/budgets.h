#pragma once

#include "lib/async/metrics.h"
#include "lib/async/shared_quota.h"
#include "lib/base/result.h"
#include "model/conversation/conversation.h"

namespace carrel {

// The daemon's own resources, shared out so that neither a conversation nor a tenant can take them
// all. Past a budget a caller waits for a while, and is then refused with at_capacity.
class Budgets {
 public:
  using Lease = SharedQuota::Lease;

  Budgets(Loop& loop, Metrics& metrics);
  // The budgets start at their smallest, and grow to suit the machine.
  void scale_to(uint64_t memory_bytes);
  void close();

  // For a caller that cannot be refused: it waits for as long as this returns true.
  using Patience = std::function<bool()>;

  // These make `room` large enough for a JSON message and for what is made of it. Call fit() once
  // the whole text is there.
  Task<Result<>> room_for_message(Lease* room, ConversationKey key, size_t size,
                                  Patience patience = {});
  // For a message of unknown length. Call this each time that more of it has come.
  Task<Result<>> room_for_rest(Lease* room, ConversationKey key, size_t so_far,
                               Patience patience = {});
  static void fit(Lease& room, std::string_view text);
  Task<Result<Lease>> room_for_bytes(ConversationKey key, size_t bytes, Patience patience = {});

  Task<Result<Lease>> room_for_call(ConversationKey key);
  size_t count_calls() const { return calls_.taken(); }
  // This does not wait, since a waiting connection takes as much as one that is served.
  Result<Lease> room_for_connection(const std::string& tenant);

  // These charge `work` on the event loop, and wait while the payer is over its share of that.
  // A tenant waits only while another is busy too.
  Task<> pace_tenant(std::string tenant, Clock::duration work);
  Task<> pace_sandbox(ConversationKey key, Clock::duration work);
  // For the work that it takes to refuse callers who have no token. They are refused at once when
  // they are far over their share.
  Task<Result<>> pace_strangers();
  void charge_strangers(Clock::duration work);

  // Call this at a steady interval.
  void forget_idle();

 private:
  // Holds no more than `kept` of `room` while it waits for `bytes`.
  Task<Result<>> enlarge(Lease* room, ConversationKey key, size_t bytes, size_t kept,
                         Patience patience);
  Task<Result<Lease>> take(SharedQuota* budget, ConversationKey key, size_t amount,
                           std::string_view what);
  std::unexpected<Error> refuse(std::string_view what);
  // `paid_until` is when the payer's work so far will be within its share.
  Task<> wait_for_share(Clock::time_point paid_until);

  Loop& loop_;
  Metrics& metrics_;
  SharedQuota memory_;
  SharedQuota calls_;
  SharedQuota connections_;
  std::map<std::string, Clock::time_point> tenants_paid_until_;
  std::map<ConversationKey, Clock::time_point> sandboxes_paid_until_;
  Clock::time_point strangers_paid_until_;
  std::string last_tenant_;
  Clock::time_point last_change_of_tenant_;
  bool is_closing_ = false;
};

}  // namespace carrel

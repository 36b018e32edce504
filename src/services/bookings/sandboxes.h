#pragma once

#include "cluster/membership.h"
#include "services/conversations/conversation_services.h"

namespace carrel::bookings {

// E2B's sandboxes and snapshots, each of which is a booked conversation.
class Sandboxes {
 public:
  // Removes a conversation, whichever node has it.
  using Remover = std::function<Task<Result<>>(Who who, std::string id)>;
  Sandboxes(ConversationServices& core, cluster::Membership& membership, Remover remover)
      : core_(core), membership_(membership), remover_(std::move(remover)) {}

  // find() and all() check no authority, because they are used to authenticate a caller's access
  // token. They see only the sandboxes that this node owns, as does list() until survey() has run.
  std::optional<Booked> find(const std::string& id) const { return core_.bookings.find(id); }
  const BookingIndex::ById& all() const { return core_.bookings.all(); }
  // Reads the tenant's sandboxes on other nodes, for list() and surveyed(). An empty tenant means
  // all tenants.
  Task<Result<>> survey(std::string tenant);
  const BookingIndex::ById& surveyed() const { return elsewhere_; }
  // Fails with owned_by() if another node has the sandbox.
  Task<Result<>> locate(std::string id);
  // Like locate(), for an idempotency key. All requests with one key go to one node, which can
  // therefore see those in progress.
  Task<Result<>> locate_request(std::string tenant, std::string request_key);
  // Returns the sandboxes, or the snapshots, that `who` may see, newest first. Hidden ones are left
  // out.
  std::vector<Booked> list(const Authority& who, bool snapshots,
                           const std::function<bool(const Booked&)>& is_wanted = {}) const;
  std::vector<Booked> hidden_snapshots(const Authority& who) const;
  // The sandbox that `who` made with this idempotency key.
  std::optional<Booked> made_with(const Authority& who, const std::string& request_key) const;
  // Unlike find(), this notices a sandbox that has died. It does not find snapshots.
  Task<Result<Booked>> examine(Who who, std::string id);
  // Waits for a removal that is under way.
  Task<bool> is_gone(ConversationKey key);

  // An E2B access token stands for one Carrel token in one sandbox, and stops working
  // when that token does.
  enum class AccessToken : uint8_t { commands, ports };
  std::string access_token_for(const std::string& id, const std::string& token,
                               AccessToken kind) const;
  // Returns the Carrel token's id, if the access token is genuine.
  std::optional<std::string> holder_of(const std::string& id, std::string_view access_token,
                                       AccessToken kind) const;
  // A keyed hash to store in place of a request, which may hold secrets.
  Task<Result<std::string>> fingerprint(std::string request);

  // Both return a running sandbox, and leave nothing behind on failure. book_copy() starts with the
  // files of `source`.
  Task<Result<Booked>> book(Who who, std::string environment, Booking booking);
  Task<Result<Booked>> book_copy(Who who, Booked source, Booking booking);
  // A snapshot with a name replaces any other of that name.
  Task<Result<Booked>> snapshot(Who who, std::string id, std::string name);
  // Gives the files of `source` to a new booking, and does not start it.
  Task<Result<Booked>> copy(Who who, Booked source, Booking booking);
  // Removes all but the newest snapshot of that name.
  Task<> drop_replaced(Who who, std::string name);
  Task<Result<>> remove(Who who, std::string id) { return remover_(who, std::move(id)); }

  // Resumes the sandbox if it is paused, and adds the caller to the booking's holders. Changes
  // nothing if the caller must first be told of a loss. `afresh` discards the processes of a paused
  // sandbox.
  Task<Result<Booked>> rejoin(Who who, std::string id, int64_t term_ms, bool afresh);
  // Records that `loss`, which came from loss_for() and may be empty, has been delivered, and adds
  // the caller to the booking's holders. The conversation's notice stays pending, because an SDK
  // may swallow the error.
  Task<Result<>> acknowledge_loss(Who who, std::string id, std::string loss);

  Task<Result<>> end_after(Who who, std::string id, int64_t term_ms);
  // Returns false if it was paused already.
  Task<Result<bool>> pause(Who who, std::string id, bool keeps_processes);
  Task<Result<>> narrow(Who who, std::string id, Narrowing narrowing);

 private:
  Result<> check_access(const Authority& who, const std::string& id) const;
  Task<Result<ConversationLock>> lock_sandbox(Who who, std::string id);
  Result<> check_room(const std::string& tenant, const Booking& booking,
                      const std::string& replaced = {}) const;
  // Checks a new booking against its environment, and makes it ready to store.
  Task<Result<>> prepare_booking(Who who, std::string environment, Booking* booking);
  std::vector<Booked> select(const Authority& who, bool snapshots,
                             const std::function<bool(const Booked&)>& is_wanted) const;

  ConversationServices& core_;
  cluster::Membership& membership_;
  Remover remover_;
  BookingIndex::ById elsewhere_;
};

}  // namespace carrel::bookings

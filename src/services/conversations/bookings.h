#pragma once

#include <memory>
#include <string>
#include <vector>
#include "egress/secrets.h"
#include "services/conversations/conversations.h"

namespace carrel {

// What callers can do with booked conversations. Conversations keeps the terms, at every frontend.
class Bookings {
 public:
  using Who = const Authority*;

  Bookings(Loop& loop, db::Store& store, Conversations& conversations, Secrets& secrets)
      : store_(store), conversations_(conversations), secrets_(secrets), making_key_(loop) {}

  // Call this after Secrets::open(), and before Conversations::open().
  Task<Result<>> open();

  // These two check no authority: they are for finding out whose pass a caller shows.
  std::optional<Booked> find(const std::string& id) const;
  const std::map<std::string, Booked>& all() const { return conversations_.booked_; }
  // In a cluster those two, and list(), know this node's own. After this, list() and `surveyed`
  // also know the other nodes' of that tenant, or with none, of all.
  Task<Result<>> survey(std::string tenant);
  const std::map<std::string, Booked>& surveyed() const { return elsewhere_; }
  // Fails with owned_by() if another node has it.
  Task<Result<>> locate(std::string id);
  // Likewise for an idempotency key. All its requests go to one node, which sees those under way.
  Task<Result<>> locate_request(std::string tenant, std::string request_key);
  // Newest first.
  std::vector<Booked> list(const Authority& who, bool snapshots,
                           const std::function<bool(const Booked&)>& is_wanted = {}) const;
  // Notices a sandbox that has died. Snapshots are not found.
  Task<Result<Booked>> examine(Who who, std::string id);

  // A pass stands for one token in one sandbox, so it ends when that token does.
  enum class Pass : uint8_t { commands, ports };
  std::string pass_for(const std::string& id, const std::string& token, Pass kind) const;
  // The id of the token, if the pass is genuine.
  std::optional<std::string> holder_of(const std::string& id, std::string_view pass,
                                       Pass kind) const;
  // For what is stored about a request, which may have held secrets.
  Task<Result<std::string>> fingerprint(std::string request);

  // Both return a running sandbox, or leave nothing. The second starts with the files of `source`.
  Task<Result<Booked>> book(Who who, std::string environment, Booking booking);
  Task<Result<Booked>> book_copy(Who who, Booked source, Booking booking);
  // One with a name takes the place of any other that has it.
  Task<Result<Booked>> snapshot(Who who, std::string id, std::string name);

  // Resumes it if it is paused, and gives the caller passes. It stays as it is if there is a loss
  // to tell first. `afresh` gives up the processes of a paused one.
  Task<Result<Booked>> rejoin(Who who, std::string id, int64_t term_ms, bool afresh);
  // The loss is what loss_for() gave, and has been delivered. It may be empty. The caller becomes
  // a holder. The notice stays, since an SDK may swallow the error.
  Task<Result<>> acknowledge_loss(Who who, std::string id, std::string loss);

  Task<Result<>> end_after(Who who, std::string id, int64_t term_ms);
  // False if it was paused already.
  Task<Result<bool>> pause(Who who, std::string id, bool keeps_processes);
  Task<Result<>> narrow(Who who, std::string id, Narrowing narrowing);

 private:
  using Turn = Conversations::Turn;

  Task<Result<Turn>> take_turn(Who who, std::string id);
  Task<Result<>> make_key();
  Booked unsealed(const std::string& id, db::StoredBooking stored) const;
  Task<Result<>> load(std::string id);
  Result<> check_room(const std::string& tenant, const Booking& booking,
                      const std::string& replaced = {}) const;
  // Checks it against its environment, and makes it ready to store.
  Task<Result<>> settle(Who who, std::string environment, Booking* booking);
  Task<Result<Booked>> copy(Who who, Booked source, Booking booking);

  db::Store& store_;
  Conversations& conversations_;
  Secrets& secrets_;
  // Empty until the first booking is made.
  std::string key_;
  std::map<std::string, Booked> elsewhere_;
  Mutex making_key_;
};

}  // namespace carrel

#pragma once

#include <map>
#include <set>
#include "egress/secrets.h"
#include "services/conversations/booking_queries.h"

namespace carrel {

struct Booked {
  ConversationKey key;
  std::string environment;
  std::shared_ptr<const Booking> booking;
};

// The bookings of this daemon's conversations, unsealed. They are found by id alone, since no two
// tenants share the id of a booked conversation.
class BookingIndex {
 public:
  using ById = std::map<std::string, Booked>;

  BookingIndex(db::Executor& database, Secrets& secrets) : queries_(database), secrets_(secrets) {}

  // Call this after Secrets::open(). Bookings that were sealed in an older format are rewritten.
  Task<Result<>> open();

  const ById& all() const { return booked_; }
  std::optional<Booked> find(const std::string& id) const;
  // Null if the conversation has none.
  std::shared_ptr<const Booking> of(const ConversationKey& key) const;
  // The ids of the bookings that were made with this idempotency key.
  std::vector<std::string> made_with(const std::string& request_key) const;
  void remember(const Conversation& row);
  void forget(const std::string& id);
  // The sum of the weights of a tenant's bookings.
  size_t weight_of(const std::string& tenant) const;

  // These two read the database, and so find other daemons' bookings too. They add nothing to
  // all(). An empty tenant means all tenants.
  Task<Result<std::optional<Booked>>> read(std::string id);
  Task<Result<ById>> read_all(std::string tenant);

  // The key that seals bookings and signs access tokens. It is empty until make_key() has first
  // succeeded.
  const std::string& key() const { return key_; }
  Task<Result<>> make_key();

 private:
  void count(const Booked& booked);
  ById unsealed(std::map<std::string, db::StoredBooking> stored) const;

  db::BookingQueries queries_;
  Secrets& secrets_;
  std::string key_;
  ById booked_;
  std::map<std::string, size_t> weights_;
  // Pairs of an idempotency key and an id.
  std::set<std::pair<std::string, std::string>> requests_;
};

}  // namespace carrel

#include "services/conversations/booking_index.h"

#include "services/conversations/sealed_fields.h"

namespace carrel {
namespace {

constexpr const char* kBookingSecret = ".bookings";

}  // namespace

BookingIndex::ById BookingIndex::unsealed(std::map<std::string, db::StoredBooking> stored) const {
  ById found;
  for (auto& [id, each] : stored) {
    unseal_fields(each.booking, key_);
    found[id] = {
        {each.tenant, id}, each.environment, std::make_shared<Booking>(std::move(each.booking))};
  }
  return found;
}

Task<Result<>> BookingIndex::open() {
  key_ = secrets_.find_own_key(kBookingSecret).value_or("");
  CARREL_CO_TRY(auto stored, co_await queries_.load_bookings());
  booked_ = unsealed(std::move(stored));
  for (auto& [id, each] : booked_) {
    if (each.booking->is_unreadable || !is_old_format(each.booking->sealed)) continue;
    const auto migrated = std::make_shared<Booking>(*each.booking);
    seal_fields(*migrated, key_);
    // A full disk must not keep the daemon from starting, and the next start tries again.
    const Result<> saved = co_await queries_.replace_sealed(id, migrated->sealed);
    if (saved) each.booking = migrated;
  }
  for (const auto& [id, each] : booked_) count(each);
  co_return Result<>();
}

std::optional<Booked> BookingIndex::find(const std::string& id) const {
  const auto found = booked_.find(id);
  return found != booked_.end() ? std::optional(found->second) : std::nullopt;
}

std::shared_ptr<const Booking> BookingIndex::of(const ConversationKey& key) const {
  const auto found = booked_.find(key.id);
  const bool is_its = found != booked_.end() && found->second.key.tenant == key.tenant;
  return is_its ? found->second.booking : nullptr;
}

void BookingIndex::remember(const Conversation& row) {
  if (!row.booking) return;
  forget(row.id);
  count(booked_[row.id] = {row.key(), row.environment, row.booking});
}

void BookingIndex::count(const Booked& booked) {
  weights_[booked.key.tenant] += booked.booking->weight();
  if (!booked.booking->request_key.empty())
    requests_.emplace(booked.booking->request_key, booked.key.id);
}

std::vector<std::string> BookingIndex::made_with(const std::string& request_key) const {
  std::vector<std::string> ids;
  for (auto each = requests_.lower_bound({request_key, ""});
       each != requests_.end() && each->first == request_key; ++each)
    ids.push_back(each->second);
  return ids;
}

void BookingIndex::forget(const std::string& id) {
  const auto gone = booked_.extract(id);
  if (!gone) return;
  weights_[gone.mapped().key.tenant] -= gone.mapped().booking->weight();
  requests_.erase({gone.mapped().booking->request_key, id});
}

size_t BookingIndex::weight_of(const std::string& tenant) const {
  const auto found = weights_.find(tenant);
  return found != weights_.end() ? found->second : 0;
}

Task<Result<std::optional<Booked>>> BookingIndex::read(std::string id) {
  CARREL_CO_TRY(auto stored, co_await queries_.find_booking(id));
  const ById found = unsealed(std::move(stored));
  co_return found.empty() ? std::nullopt : std::optional(found.at(id));
}

Task<Result<BookingIndex::ById>> BookingIndex::read_all(std::string tenant) {
  CARREL_CO_TRY(auto stored, co_await queries_.load_shared_bookings(std::move(tenant)));
  co_return unsealed(std::move(stored));
}

Task<Result<>> BookingIndex::make_key() {
  if (!key_.empty()) co_return Result<>();
  CARREL_CO_TRY(key_, co_await secrets_.own_key(kBookingSecret));
  co_return Result<>();
}

}  // namespace carrel

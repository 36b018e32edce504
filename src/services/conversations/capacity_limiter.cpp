#include "services/conversations/capacity_limiter.h"

#include "lib/base/text.h"

namespace carrel {
namespace {

constexpr Metric kRefusals{"carrel_at_capacity_total",
                           "Calls that were refused because every sandbox was busy."};

}  // namespace

bool CapacityLimiter::is_full(std::string_view tenant, size_t most) const {
  // The second test is cheap, and avoids counting a tenant's sandboxes while the total is below the
  // limit.
  return most > 0 && live_.all().size() + reserved_.size() >= most &&
         live_.count(tenant) + (tenant.empty() ? reserved_.size() : reserved_.count(tenant)) >=
             most;
}

Task<Result<>> CapacityLimiter::reserve(std::string tenant) {
  const size_t quota = deps_.capacity.for_tenant(tenant);
  const auto lacks_room = [&] {
    return is_full(tenant, quota) || is_full("", deps_.capacity.in_all);
  };
  while (lacks_room()) {
    // A tenant at its quota can evict only its own sandboxes.
    const bool at_quota = is_full(tenant, quota);
    const Conversation* idlest = nullptr;
    std::pair<bool, int64_t> best;
    for (const auto& [key, entry] : registry_.entries()) {
      if (!entry.is_evictable() || (at_quota && key.tenant != tenant)) continue;
      // A locked conversation may be in the middle of a long copy, so it is chosen last.
      const std::pair rank(!entry.mutex.is_free(), entry.row->last_active_ms);
      if (idlest != nullptr && rank >= best) continue;
      idlest = &*entry.row;
      best = rank;
    }
    if (idlest == nullptr) {
      deps_.metrics.count(kRefusals, at_quota ? R"(limit="tenant")" : R"(limit="daemon")");
      co_return fail(Code::at_capacity,
                     concat("all ", at_quota ? quota : deps_.capacity.in_all, " sandboxes",
                            at_quota ? " of this tenant" : "",
                            " are busy, are booked to run, or have no conversation to sleep in"),
                     concat("nothing was run; try again, or raise ",
                            at_quota ? "--tenant-quota (CARREL_TENANT_QUOTA)"
                                     : "--max-sandboxes (CARREL_MAX_SANDBOXES)"));
    }
    // The caller may hold the lock of a conversation without a sandbox. This waits only for the
    // lock of a conversation with a sandbox, so the waits cannot deadlock.
    const ConversationKey key = idlest->key();
    CARREL_CO_TRY(const ConversationLock lock, co_await registry_.lock(key));
    if (!lock.entry().is_evictable() || !lacks_room()) continue;
    CARREL_CO_CHECK(
        co_await registry_.put_to_sleep(&lock, "its place was needed for another sandbox"));
  }
  // Reserve the place before any other caller can see it as free.
  reserved_.insert(tenant);
  co_return Result<>();
}

}  // namespace carrel

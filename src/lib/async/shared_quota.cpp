#include "lib/async/shared_quota.h"

namespace carrel {

SharedQuota::Lease& SharedQuota::Lease::operator=(Lease&& other) noexcept {
  shrink_to(0);
  quota_ = other.quota_;
  holder_ = std::move(other.holder_);
  amount_ = std::exchange(other.amount_, 0);
  return *this;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only for want of memory.
void SharedQuota::Lease::shrink_to(size_t amount) noexcept {
  if (amount < amount_) quota_->give_back(holder_, std::exchange(amount_, amount) - amount);
}

std::optional<SharedQuota::Lease> SharedQuota::try_take(const Holder& holder, size_t amount) {
  const Holder group{holder.group, ""};
  const auto fits = [&](const Holder& who, size_t most) {
    const auto found = taken_by_.find(who);
    return (found != taken_by_.end() ? found->second : 0) + amount <= most;
  };
  if (taken_ + amount > sizes_.in_all || !fits(group, sizes_.for_group) ||
      (holder != group && !fits(holder, sizes_.for_member)))
    return std::nullopt;
  Lease lease;
  if (amount == 0) return lease;
  taken_ += amount;
  taken_by_[group] += amount;
  if (holder != group) taken_by_[holder] += amount;
  lease.quota_ = this;
  lease.holder_ = holder;
  lease.amount_ = amount;
  return lease;
}

Task<std::optional<SharedQuota::Lease>> SharedQuota::take(Holder holder, size_t amount,
                                                          Clock::time_point deadline) {
  std::optional<Lease> lease = try_take(holder, amount);
  if (lease) co_return lease;
  const auto waiter = waiters_.emplace(waiters_.end(), &holder, amount, Event(loop_));
  while (!waiter->lease && !is_closed_ && Clock::now() < deadline)
    co_await waiter->served.wait_until(deadline);
  lease = std::move(waiter->lease);
  waiters_.erase(waiter);
  co_return lease;
}

void SharedQuota::give_back(const Holder& holder, size_t amount) {
  const auto subtract = [&](const Holder& who) {
    taken_by_[who] -= amount;
    if (taken_by_[who] == 0) taken_by_.erase(who);
  };
  taken_ -= amount;
  subtract({holder.group, ""});
  if (!holder.member.empty()) subtract(holder);
  for (Waiter& waiter : waiters_) {
    if (waiter.lease) continue;
    waiter.lease = try_take(*waiter.holder, waiter.amount);
    if (waiter.lease) waiter.served.notify();
  }
}

void SharedQuota::close() {
  is_closed_ = true;
  for (Waiter& waiter : waiters_) waiter.served.notify();
}

}  // namespace carrel

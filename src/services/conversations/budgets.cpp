#include "services/conversations/budgets.h"

#include <sys/resource.h>

#include <thread>

#include "lib/base/text.h"
#include "lib/json/json.h"

namespace carrel {
namespace {

using namespace std::chrono_literals;

constexpr Metric kOverBudget{
    "carrel_over_budget_total",
    "Requests that were refused because a budget of the daemon was spent."};

constexpr auto kLongestWaitForRoom = 20s;
// Messages up to this size need no room, so that one which cancels or approves never waits.
constexpr size_t kLargestFreeMessage = 4096;
// The text, its tree, and two copies on the way to where it goes.
constexpr size_t kCopiesOfMessage = 4;
constexpr size_t kUsualMessage = size_t{1} << 20U;
constexpr size_t kBytesOfValue = 48;
constexpr size_t kCostOfLargestMessage = kCopiesOfMessage * kLargestJson;
constexpr size_t kMostCallsOfConversation = 512;

// Work is multiplied by these, so that a tenant gets half of the loop, and the others a tenth.
constexpr int kTenantWorkFactor = 2;
constexpr int kSandboxWorkFactor = 10;
// How far a payer may be ahead of its share without waiting.
constexpr auto kBurst = 500ms;
constexpr auto kWorkOfCall = 3000us;
constexpr auto kContentionLasts = 2s;

size_t cost_of_message(size_t size, size_t values) {
  if (size <= kLargestFreeMessage) return 0;
  return std::min((kCopiesOfMessage * size) + (kBytesOfValue * values), kCostOfLargestMessage);
}

size_t most_cost_of_message(size_t size) {
  return cost_of_message(size, std::min(size, kMostJsonValues));
}

Clock::time_point charge(Clock::time_point& paid_until, Clock::duration cost) {
  return paid_until = std::max(paid_until, Clock::now()) + cost;
}

}  // namespace

Budgets::Budgets(Loop& loop, Metrics& metrics)
    : loop_(loop), metrics_(metrics), memory_(loop), calls_(loop), connections_(loop) {
  scale_to(0);
}

void Budgets::scale_to(uint64_t memory_bytes) {
  const size_t memory =
      std::clamp<uint64_t>(memory_bytes / 8, 3 * kCostOfLargestMessage, uint64_t{8} << 30U);
  // The largest message must fit beside a call that it is made from, such as a turn.
  memory_.resize({memory, memory / 3 * 2, std::max(memory / 8, kCostOfLargestMessage / 2 * 3)});
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  // An open connection or call holds buffers of up to about this size, and a descriptor or two.
  constexpr size_t kBytesOfCaller = size_t{64} << 10U;
  const size_t callers = std::min<size_t>(files.rlim_cur / 2, memory / 2 / kBytesOfCaller);
  connections_.resize({callers, callers / 3 * 2, 0});
  calls_.resize({callers, callers / 3 * 2, std::min(callers / 3, kMostCallsOfConversation)});
}

void Budgets::close() {
  is_closing_ = true;
  memory_.close();
  calls_.close();
}

std::unexpected<Error> Budgets::refuse(std::string_view what) {
  if (is_closing_) return daemon_stopping();
  metrics_.count(kOverBudget, concat("budget=\"", what, "\""));
  return fail(Code::at_capacity,
              concat("the daemon's budget of ", what, " for this caller is spent"),
              "nothing was run; try again, with fewer or smaller requests at once");
}

Task<Result<Budgets::Lease>> Budgets::take(SharedQuota* budget, ConversationKey key, size_t amount,
                                           std::string_view what) {
  const SharedQuota::Holder holder{key.tenant, key.id.empty() ? key.label : key.id};
  std::optional<Lease> lease =
      co_await budget->take(holder, amount, Clock::now() + kLongestWaitForRoom);
  if (!lease) co_return refuse(what);
  co_return std::move(*lease);
}

Task<Result<Budgets::Lease>> Budgets::room_for_bytes(ConversationKey key, size_t bytes,
                                                     Patience patience) {
  for (;;) {
    Result<Lease> room = co_await take(&memory_, key, bytes, "memory");
    if (room || is_closing_ || !patience || !patience()) co_return room;
  }
}

Task<Result<>> Budgets::enlarge(Lease* room, ConversationKey key, size_t bytes, size_t kept,
                                Patience patience) {
  if (room->amount() >= bytes) co_return Result<>();
  room->shrink_to(kept);
  CARREL_CO_TRY(*room, co_await room_for_bytes(std::move(key), bytes, std::move(patience)));
  co_return Result<>();
}

Task<Result<>> Budgets::room_for_message(Lease* room, ConversationKey key, size_t size,
                                         Patience patience) {
  return enlarge(room, std::move(key), most_cost_of_message(size), 0, std::move(patience));
}

Task<Result<>> Budgets::room_for_rest(Lease* room, ConversationKey key, size_t so_far,
                                      Patience patience) {
  // Few steps, because each may wait while it holds what has come.
  const size_t size = so_far <= kLargestFreeMessage ? 0
                      : so_far <= kUsualMessage     ? kUsualMessage
                                                    : kLargestJson;
  return enlarge(room, std::move(key), most_cost_of_message(size), so_far, std::move(patience));
}

void Budgets::fit(Lease& room, std::string_view text) {
  if (room.amount() > 0) room.shrink_to(cost_of_message(text.size(), most_values_in(text)));
}

Task<Result<Budgets::Lease>> Budgets::room_for_call(ConversationKey key) {
  // Each call starts a process. Without a cgroup, nothing else keeps a tenant to half of the CPUs.
  static const auto cpus = std::max(std::thread::hardware_concurrency(), 1U);
  co_await pace_tenant(key.tenant, kWorkOfCall / cpus);
  co_return co_await take(&calls_, std::move(key), 1, "calls");
}

Result<Budgets::Lease> Budgets::room_for_connection(const std::string& tenant) {
  std::optional<Lease> lease = connections_.try_take({tenant, ""}, 1);
  if (!lease) return refuse("connections");
  return std::move(*lease);
}

Task<> Budgets::wait_for_share(Clock::time_point paid_until) {
  while (!is_closing_ && Clock::now() < paid_until - kBurst)
    co_await loop_.sleep_until(std::min(paid_until - kBurst, Clock::now() + kBurst));
}

Task<> Budgets::pace_tenant(std::string tenant, Clock::duration work) {
  if (tenant != last_tenant_ && !std::exchange(last_tenant_, tenant).empty())
    last_change_of_tenant_ = Clock::now();
  if (Clock::now() > last_change_of_tenant_ + kContentionLasts) co_return;
  co_await wait_for_share(charge(tenants_paid_until_[tenant], kTenantWorkFactor * work));
}

Task<> Budgets::pace_sandbox(ConversationKey key, Clock::duration work) {
  return wait_for_share(charge(sandboxes_paid_until_[key], kSandboxWorkFactor * work));
}

Task<Result<>> Budgets::pace_strangers() {
  if (strangers_paid_until_ > Clock::now() + (4 * kBurst)) co_return refuse("time");
  co_await wait_for_share(strangers_paid_until_);
  // Those who waited together would otherwise all go on, whatever the first of them costs.
  if (strangers_paid_until_ > Clock::now() + (2 * kBurst)) co_return refuse("time");
  co_return Result<>();
}

void Budgets::charge_strangers(Clock::duration work) {
  charge(strangers_paid_until_, kSandboxWorkFactor * work);
}

void Budgets::forget_idle() {
  const auto is_paid = [now = Clock::now()](const auto& each) { return each.second < now; };
  std::erase_if(tenants_paid_until_, is_paid);
  std::erase_if(sandboxes_paid_until_, is_paid);
}

}  // namespace carrel

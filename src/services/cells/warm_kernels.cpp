#include "services/cells/warm_kernels.h"

#include "services/cells/interpreter.h"
#include "services/conversations/interpreter_bundle.h"

namespace carrel::cells {
namespace {

constexpr size_t kMostWarmPools = 2;
constexpr size_t kMostWarmInPool = 2;
constexpr auto kLongestUnusedPool = std::chrono::minutes(30);
// A kernel's start takes a CPU for a second or two, which the caller's first cell needs more.
constexpr auto kWarmRefillDelay = std::chrono::milliseconds(500);

// A process that is older than a mount is not watched for it, so a sandbox with mounts starts cold.
bool can_be_warm(const MachineSpec& wanted, const ResolvedSpec& spec) {
  const auto is_interpreter = [](const BundleState& each) {
    return each.key == kInterpreterBundle && each.content;
  };
  return wanted.keep == Keep::keep && wanted.disk.empty() && !wanted.remote && !wanted.build &&
         !wanted.limits.disk_bytes && spec.boundary.mounts.empty() &&
         std::ranges::any_of(wanted.bundles.all(), is_interpreter);
}

}  // namespace

WarmKernels::Pool::~Pool() {
  for (const Waiting& each : waiting) each.link->end("it was not needed");
}

std::optional<WarmMachine> WarmKernels::take(const MachineSpec& wanted, const ResolvedSpec& spec) {
  if (size_ == 0 || !can_be_warm(wanted, spec)) return std::nullopt;
  const Environment& environment = *spec.chosen.environment;
  Command command{.directory = "/", .may_sudo = environment.has_sudo};
  command.variables =
      command_variables(command, environment, *wanted.image, {}, wanted.bundles.all(), wanted.user);
  const auto found = std::ranges::find_if(pools_, [&](const std::shared_ptr<Pool>& pool) {
    const MachineSpec& own = pool->spec;
    return own.image->digest == wanted.image->digest && own.limits == wanted.limits &&
           own.user == wanted.user && own.bundles.fingerprint() == wanted.bundles.fingerprint() &&
           pool->command.variables == command.variables &&
           pool->command.may_sudo == command.may_sudo;
  });
  if (found != pools_.end()) {
    pools_.splice(pools_.begin(), pools_, found);
  } else {
    pools_.push_front(std::make_shared<Pool>(wanted, std::move(command)));
    pools_.front()->spec.owner.clear();
    if (pools_.size() > kMostWarmPools) pools_.pop_back();
  }
  Pool& pool = *pools_.front();
  pool.used = Clock::now();
  pool.refill.emplace(loop_, kWarmRefillDelay, [this, weak = std::weak_ptr(pools_.front())] {
    loop_.spawn(fill(weak.lock()));
  });
  while (!pool.waiting.empty()) {
    const Waiting first = std::move(pool.waiting.front());
    pool.waiting.pop_front();
    if (first.kernel->ended_because()) {
      first.link->end("its kernel has ended");
      continue;
    }
    first.machine->set_owner(wanted.owner);
    const auto warm = std::make_shared<WarmKernel>();
    warm->kernel = first.kernel;
    return WarmMachine{first.machine, first.link,
                       [warm](LiveSandbox& sandbox) { sandbox.attach(warm); }};
  }
  return std::nullopt;
}

Task<> WarmKernels::fill(std::shared_ptr<Pool> pool) {
  if (!pool || std::exchange(pool->is_filling, true)) co_return;
  while (pool->waiting.size() < std::min(size_, kMostWarmInPool) &&
         std::ranges::count(pools_, pool) > 0) {
    auto started = co_await runtime_.start(pool->spec);
    if (!started) break;
    const std::shared_ptr<Machine> machine = std::move(*started);
    const auto link = co_await connect_to_guest(&loop_, machine);
    if (!link) break;
    // Memory that the kernel took before its limit was in force would not count towards it.
    Result<> limited;
    if (pool->spec.limits != Limits()) limited = co_await machine->enforce(pool->spec.limits);
    if (!limited) {
      (*link)->end("its limits could not be enforced");
      break;
    }
    pool->waiting.push_back(
        {machine, *link,
         Kernel::start(loop_, **link, pool->command, "python", interpreter_folder(), true)});
  }
  pool->is_filling = false;
}

void WarmKernels::check_time() {
  std::erase_if(pools_, [](const std::shared_ptr<Pool>& pool) {
    return Clock::now() - pool->used > kLongestUnusedPool;
  });
}

}  // namespace carrel::cells

#include "backends/namespaces/watchdog.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <thread>

#include "backends/namespaces/sandbox_processes.h"
#include "lib/async/log.h"
#include "lib/base/text.h"

namespace carrel::local {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kShortestPause = 10ms;
constexpr Clock::duration kLongestPause = 1s;
// A generous figure for how fast programs can fill memory, or a disk's cache.
constexpr uint64_t kBytesInMillisecond = uint64_t{4} << 20U;

void await_end(const SandboxProcesses& processes, const std::vector<pid_t>& dying,
               Clock::duration patience) {
  const auto deadline = Clock::now() + patience;
  for (const pid_t each : dying) {
    while (processes.holds_memory(each) && Clock::now() < deadline)
      std::this_thread::sleep_for(1ms);
  }
}

bool carry_out(const Intervention& intervention, pid_t guest) {
  const SandboxProcesses processes(guest);
  // An upload is asked to stop first, so that it removes its unfinished file.
  std::vector<pid_t> asked =
      intervention.victims.empty() ? processes.workloads() : intervention.victims;
  std::erase_if(asked, [&](pid_t each) {
    return !processes.is_file_call(each) || !processes.kill(each, SIGUSR1);
  });
  await_end(processes, asked, 100ms);
  std::vector<pid_t> dying = intervention.victims.empty() ? std::vector{1} : intervention.victims;
  std::erase_if(dying, [&](pid_t victim) { return !processes.kill(victim, SIGKILL); });
  // Otherwise the next look would take more for the same memory.
  await_end(processes, dying, 1s);
  return !dying.empty() || !asked.empty();
}

// Looks at a nearly full disk every millisecond, with no wait for the event loop.
void follow_disk(DiskGuard& disk, const std::vector<WatchedSandbox>& sandboxes, Inspection& found) {
  const auto end = Clock::now() + kShortestPause;
  while (found.interventions.empty() && disk.is_critical() &&
         (disk.is_filling() || Clock::now() < end)) {
    std::this_thread::sleep_for(1ms);
    found = disk.inspect(sandboxes);
  }
}

// A flood's writers are killed only after the event loop has recorded the cause, which takes time.
void halt_writers(const std::vector<WatchedSandbox>& sandboxes, const Inspection& found) {
  for (const Intervention& each : found.interventions) {
    const SandboxProcesses processes(sandboxes[each.sandbox].guest);
    for (const pid_t writer : each.victims.empty() ? processes.workloads() : each.victims) {
      if (!processes.is_file_call(writer)) processes.kill(writer, SIGSTOP);
    }
  }
}

Clock::duration thread_time() {
  timespec spent{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
  return std::chrono::seconds(spent.tv_sec) + std::chrono::nanoseconds(spent.tv_nsec);
}

}  // namespace

// Each command inherits the guest's limit as it starts.
void Watchdog::Subject::apply_restriction() const {
  rlimit size{};
  if (sandbox.guest == 0 || ::prlimit(sandbox.guest, RLIMIT_FSIZE, nullptr, &size) != 0) return;
  size.rlim_cur =
      is_restricted ? std::min<rlim_t>(size.rlim_max, kLargestRestrictedFile) : size.rlim_max;
  ::prlimit(sandbox.guest, RLIMIT_FSIZE, &size, nullptr);
}

bool Watchdog::restricts(const WatchedSandbox& sandbox) const {
  return sandbox.guards_disk && restricted_disks_.contains(sandbox.disk);
}

void Watchdog::watch(const std::shared_ptr<Subject>& subject) {
  if (is_closing_) return;
  subjects_.push_back(subject);
  subject->is_restricted = restricts(subject->sandbox);
  if (subject->is_restricted) subject->apply_restriction();
  if (!running_) running_.emplace(loop_, run());
  if (is_idle_) changed_.notify();
}

Task<> Watchdog::close() {
  is_closing_ = true;
  changed_.notify();
  if (running_) co_await running_->join();
}

Task<> Watchdog::run() {
  for (Clock::duration pause = kShortestPause; !is_closing_;) {
    co_await changed_.wait_until(Clock::now() + pause);
    std::erase_if(subjects_, [](const auto& each) { return each.expired(); });
    if (is_closing_) break;
    if (!subjects_.empty()) {
      pause = co_await inspect();
      continue;
    }
    is_idle_ = true;
    co_await changed_.wait();
    is_idle_ = false;
  }
}

Task<Clock::duration> Watchdog::inspect() {
  std::vector<std::shared_ptr<Subject>> subjects;
  std::vector<WatchedSandbox> sandboxes;
  for (const auto& each : subjects_) {
    const std::shared_ptr<Subject> subject = each.lock();
    if (!subject || subject->sandbox.guest == 0) continue;
    subjects.push_back(subject);
    sandboxes.push_back(subject->sandbox);
  }
  Clock::duration cost{};
  bool is_critical = false;
  std::set<std::string> disks;
  std::set<std::string> tenants;
  const auto look = [&] {
    const Clock::duration began = thread_time();
    Inspection all = memory_.inspect(sandboxes);
    const Inspection of_processes = processes_.inspect(sandboxes);
    Inspection of_disk = disk_.inspect(sandboxes);
    cost = thread_time() - began;
    // The other guards' victims must not wait while the disk is followed.
    if (all.interventions.empty() && of_processes.interventions.empty())
      follow_disk(disk_, sandboxes, of_disk);
    halt_writers(sandboxes, of_disk);
    for (const Inspection& more : {of_disk, of_processes}) {
      all.headroom = std::min(all.headroom, more.headroom);
      std::ranges::copy(more.interventions, std::back_inserter(all.interventions));
    }
    disks = disk_.restricted_disks();
    tenants = disk_.restricted_tenants();
    is_critical = disk_.is_critical();
    return all;
  };
  const Inspection found = co_await worker_.run(look);
  restricted_disks_ = std::move(disks);
  restricted_tenants_ = std::move(tenants);
  for (const std::shared_ptr<Subject>& each : subjects) {
    const bool wanted = restricts(each->sandbox);
    if (std::exchange(each->is_restricted, wanted) != wanted) each->apply_restriction();
  }
  for (const Intervention& each : found.interventions) {
    Subject& subject = *subjects[each.sandbox];
    const pid_t guest = subject.sandbox.guest;
    if (guest == 0) continue;
    // The cause is recorded first, so that it is there when the victim's exit is reported.
    subject.kills = {subject.kills.count + 1, each.cause, each.is_for_memory, each.victims.empty()};
    const auto kill = [&] { return carry_out(each, guest); };
    const bool has_killed = co_await worker_.run(kill);
    if (has_killed)
      log_info(concat(each.victims.empty() ? "ended" : "killed processes of", " a sandbox because ",
                      each.cause),
               Details().add("owner", subject.sandbox.owner));
  }
  if (is_critical) co_return std::min(4 * cost, kLongestPause);
  if (!found.interventions.empty()) co_return kShortestPause;
  const std::chrono::milliseconds to_fill(
      std::min<uint64_t>(found.headroom / kBytesInMillisecond, 1000));
  co_return std::clamp<Clock::duration>(std::max<Clock::duration>(to_fill, 4 * cost),
                                        kShortestPause, kLongestPause);
}

}  // namespace carrel::local

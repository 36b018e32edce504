#include "backends/namespaces/watchdog.h"

#include <algorithm>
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

// Waits a little for the victims to go, or the next look would take more for the same memory.
bool carry_out(const Intervention& intervention, pid_t guest) {
  const SandboxProcesses processes(guest);
  std::vector<pid_t> dying = intervention.victims.empty() ? std::vector{1} : intervention.victims;
  std::erase_if(dying, [&](pid_t victim) { return !processes.kill(victim); });
  const auto deadline = Clock::now() + 1s;
  for (const pid_t each : dying) {
    while (processes.holds_memory(each) && Clock::now() < deadline)
      std::this_thread::sleep_for(1ms);
  }
  return !dying.empty();
}

Clock::duration thread_time() {
  timespec spent{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
  return std::chrono::seconds(spent.tv_sec) + std::chrono::nanoseconds(spent.tv_nsec);
}

}  // namespace

void Watchdog::watch(const std::shared_ptr<Subject>& subject) {
  if (is_closing_) return;
  subjects_.push_back(subject);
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
  const auto look = [&] {
    const Clock::duration began = thread_time();
    Inspection both = memory_.inspect(sandboxes);
    const Inspection disk = disk_.inspect(sandboxes);
    both.headroom = std::min(both.headroom, disk.headroom);
    std::ranges::copy(disk.interventions, std::back_inserter(both.interventions));
    cost = thread_time() - began;
    return both;
  };
  const Inspection found = co_await worker_.run(look);
  for (const Intervention& each : found.interventions) {
    Subject& subject = *subjects[each.sandbox];
    const pid_t guest = subject.sandbox.guest;
    if (guest == 0) continue;
    // The cause is recorded first, so that it is there when the victim's exit is reported.
    subject.kills = {subject.kills.count + 1, each.cause, each.is_for_memory, each.victims.empty()};
    const auto kill = [&] { return carry_out(each, guest); };
    const bool has_killed = co_await worker_.run(kill);
    if (has_killed)
      log_info(concat(each.victims.empty() ? "ended" : "killed processes of",
                      " the sandbox on disk ", subject.sandbox.disk, " because ", each.cause));
  }
  if (!found.interventions.empty()) co_return kShortestPause;
  const std::chrono::milliseconds to_fill(
      std::min<uint64_t>(found.headroom / kBytesInMillisecond, 1000));
  co_return std::clamp<Clock::duration>(std::max<Clock::duration>(to_fill, 4 * cost),
                                        kShortestPause, kLongestPause);
}

}  // namespace carrel::local

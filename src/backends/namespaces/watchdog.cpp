#include "backends/namespaces/watchdog.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>

#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::local {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kShortestPause = 10ms;
constexpr Clock::duration kLongestPause = 1s;
// A generous figure for how fast programs can fill memory, or a disk's cache.
constexpr uint64_t kBytesInMillisecond = uint64_t{4} << 20U;

// Returns the killed process, or nothing. The pid may have gone to another process since it was
// read, so it must still be in the guest's PID namespace.
Fd kill_in_sandbox(pid_t process, pid_t guest) {
  const auto namespace_of = [](pid_t each) {
    return read_link(AT_FDCWD, concat("/proc/", each, "/ns/pid")).value_or("");
  };
  Fd handle(static_cast<int>(::syscall(SYS_pidfd_open, process, 0)));
  const std::string inside = namespace_of(guest);
  if (!handle || inside.empty() || inside == namespace_of(::getpid()) ||
      namespace_of(process) != inside ||
      ::syscall(SYS_pidfd_send_signal, handle.get(), SIGKILL, nullptr, 0) != 0)
    return {};
  return handle;
}

// Waits a little for the victims to go, or the next look would take more for the same memory.
bool carry_out(const Intervention& intervention, pid_t guest) {
  std::vector<Fd> dying;
  for (const pid_t victim :
       intervention.victims.empty() ? std::vector{guest} : intervention.victims) {
    Fd killed = kill_in_sandbox(victim, guest);
    if (killed && dying.size() < 16) dying.push_back(std::move(killed));
  }
  const auto deadline = Clock::now() + 200ms;
  for (const Fd& each : dying) {
    pollfd gone{each.get(), POLLIN, 0};
    ::poll(&gone, 1, static_cast<int>(std::max<int64_t>((deadline - Clock::now()) / 1ms, 0)));
  }
  return !dying.empty();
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
  const auto began = Clock::now();
  const auto look = [&] {
    Inspection both = memory_.inspect(sandboxes);
    const Inspection disk = disk_.inspect(sandboxes);
    both.headroom = std::min(both.headroom, disk.headroom);
    std::ranges::copy(disk.interventions, std::back_inserter(both.interventions));
    return both;
  };
  const Inspection found = co_await worker_.run(look);
  const Clock::duration cost = Clock::now() - began;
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

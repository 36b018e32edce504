#include "programs/launcher/sandbox_process.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "programs/launcher/steps.h"
#include "protocol/codec.h"
#include "protocol/launcher_calls.h"

namespace carrel::launcher {
namespace {

// Descriptors that last as long as a sandbox are numbered from here up, above the ones that a
// launch uses temporarily.
constexpr int kFirstLastingDescriptor = 32;
// The launcher sends one of these when the new process may go on.
constexpr char kGo = 'g';
constexpr char kJoinAndGo = 'j';
constexpr std::string_view kSeeDoctor = "run `carrel doctor` for the cause and the fix";

std::unexpected<Error> unavailable(std::string_view cause) {
  return fail(Code::provider_unavailable, concat("no sandbox could be made: ", cause),
              std::string(kSeeDoctor));
}

// The launcher has one thread, so unlike most cloned children this one may allocate.
[[noreturn]] void become_guest(const Plan& plan, int stream, int control, const Filter& filter) {
  // Unsharing the descriptor table this way copies only the descriptors up to `stream` and
  // `control`. A plain fork would copy those of every sandbox.
  if (::close_range(std::max(stream, control) + 1, ~0U, CLOSE_RANGE_UNSHARE) != 0 ||
      send_with_descriptors(control, "d", {}) != 1)
    ::_exit(1);
  const auto set_up = [&]() -> Result<> {
    CARREL_TRY(Fd null, open_path("/dev/null", O_RDWR));
    const int nowhere = null.release();
    static_assert(wire::kGuestStream == 0 && wire::kGuestControl == 3);
    CARREL_CHECK(arrange_descriptors(std::array{stream, nowhere, nowhere, control}));
    control = wire::kGuestControl;
    CARREL_CHECK(perform_all(plan.early, filter));
    char go = 0;
    if (::read(control, &go, 1) != 1) ::_exit(1);
    if (go == kJoinAndGo) {
      for (const std::string& file : plan.defaults.join_files)
        std::ignore = write_setting(file, "0");
    }
    return perform_all(plan.inside, filter);
  };
  const Result<> outcome = set_up();
  send_with_descriptors(control,
                        outcome ? "the plan did not start a guest" : outcome.error().message, {});
  ::_exit(1);
}

// Waits until the child has its own descriptor table. Until then it shares the launcher's, so the
// launcher must not close the descriptors that the child is to keep.
Result<> await_own_descriptors(pid_t pid, const Fd& control) {
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  if (!process) return fail_errno("watch the new process");
  std::array<pollfd, 2> either{{{control.get(), POLLIN, 0}, {process.get(), POLLIN, 0}}};
  while (::poll(either.data(), either.size(), -1) < 0 && errno == EINTR) {
  }
  char done = 0;
  if (::recv(control.get(), &done, 1, MSG_DONTWAIT) == 1) return {};
  return fail(Code::io_error, "its first process ended at once");
}

Result<> prepare_from_outside(const Plan& plan, pid_t pid, const Filter& filter) {
  CARREL_CHECK(write_id_maps(pid, plan.uid_map, plan.gid_map, plan.deny_setgroups));
  return perform_all(plan.outside, filter);
}

// On cgroup v2, moving a process waits for every CPU, so the guest is born in its group.
pid_t fork_into(const std::string& group, uint64_t flags) {
  Result<Fd> folder = open_path(group, O_PATH | O_DIRECTORY);
  if (!folder) return -1;
  clone_args arguments{.flags = flags | CLONE_INTO_CGROUP,
                       .exit_signal = SIGCHLD,
                       .cgroup = static_cast<uint64_t>(folder->get())};
  const auto pid = static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
  // The child shares the descriptor table, and must not close the folder a second time.
  if (pid == 0) std::ignore = folder->release();
  return pid;
}

}  // namespace

Result<SandboxProcess> SandboxProcess::launch(const Plan& plan, const Fd& stream,
                                              const Filter& filter) {
  auto control = make_socket_pair(SOCK_SEQPACKET);
  if (!control) return unavailable(control.error().message);
  SandboxProcess sandbox;
  sandbox.name_ = plan.sandbox;
  sandbox.setup_ = plan.setup;
  sandbox.control_.reset(::fcntl(control->ours.get(), F_DUPFD_CLOEXEC, kFirstLastingDescriptor));
  if (!sandbox.control_) return unavailable(fail_errno("keep a socket").error().message);
  // A sandbox whose default groups cannot be made starts without them. The watchdog covers it.
  const LimitPlan& defaults = plan.defaults;
  const bool is_unified =
      defaults.groups.size() == 1 && !defaults.join_files[0].ends_with("/tasks");
  bool has_groups = is_unified && sandbox.make_groups(defaults);
  const uint64_t flags = plan.namespaces | CLONE_FILES;
  sandbox.pid_ = has_groups ? fork_into(defaults.groups[0], flags) : -1;
  const bool must_move = has_groups && sandbox.pid_ < 0;
  if (sandbox.pid_ < 0) sandbox.pid_ = fork_with(flags);
  if (sandbox.pid_ < 0) {
    const auto error = unavailable(fail_errno("make a user namespace").error().message);
    sandbox.remove_groups();
    return error;
  }
  if (sandbox.pid_ == 0) become_guest(plan, stream.get(), control->theirs.get(), filter);

  if (must_move)
    has_groups = write_setting(defaults.join_files[0], concat(sandbox.pid_)).has_value();
  if (!is_unified) has_groups = sandbox.make_groups(defaults).has_value();
  if (!has_groups) sandbox.remove_groups();
  Result<> prepared = prepare_from_outside(plan, sandbox.pid_, filter);
  if (Result<> parted = await_own_descriptors(sandbox.pid_, sandbox.control_); !parted)
    prepared = std::move(parted);
  if (!prepared) {
    sandbox.kill();
    int status = 0;
    ::waitpid(sandbox.pid_, &status, 0);
    // If the child failed first, its error is the real cause, and is returned instead.
    CARREL_CHECK(sandbox.finish(status));
    return unavailable(prepared.error().message);
  }
  const char go = has_groups && !is_unified ? kJoinAndGo : kGo;
  send_with_descriptors(sandbox.control_.get(), {&go, 1}, {});
  // The guest waits for this. If it has ended already, reaping it gives the cause.
  if (!sandbox.tell_guest(has_groups ? defaults : LimitPlan{.guest = defaults.guest}, {}))
    ::shutdown(sandbox.control_.get(), SHUT_WR);
  return sandbox;
}

Result<> SandboxProcess::make_groups(const LimitPlan& plan) {
  for (const std::string& group : plan.groups) {
    if (::mkdir(group.c_str(), 0755) != 0 && errno != EEXIST) return fail_errno("make", group);
    groups_.insert(group);
  }
  return perform_all(plan.settings, {});
}

void SandboxProcess::remove_groups() const {
  for (const std::string& group : groups_) ::rmdir(group.c_str());
}

Result<> SandboxProcess::tell_guest(const LimitPlan& plan,
                                    std::span<const std::string> join_files) const {
  std::vector<Fd> files;
  for (const std::string& path : join_files) {
    CARREL_TRY(files.emplace_back(), open_path(path, O_WRONLY));
  }
  if (!plan.oom_file.empty()) {
    CARREL_TRY(files.emplace_back(), open_path(plan.oom_file, O_RDONLY));
  }
  std::vector<int> numbers(files.size());
  std::ranges::transform(files, numbers.begin(), &Fd::get);
  const wire::SetLimits message{!plan.oom_file.empty(), plan.guest, setup_};
  if (send_with_descriptors(control_.get(), wire::encode(message), numbers) < 0)
    return fail_errno("reach the guest");
  return {};
}

Result<> SandboxProcess::limit(const LimitPlan& plan) {
  Result<> applied = make_groups(plan);
  if (applied) applied = tell_guest(plan, plan.join_files);
  if (applied) return {};
  return fail(Code::unenforceable,
              concat("the limits cannot be enforced: ", applied.error().message),
              "a limit cannot be above the daemon's own, or below what the sandbox uses now; "
              "`carrel doctor` tries each one");
}

void SandboxProcess::kill() const { ::kill(pid_, SIGKILL); }

Result<std::string> SandboxProcess::finish(int status) const {
  remove_groups();
  std::array<char, 1024> buffer;
  // If the child exited with a message from the launcher unread, the first recv() only fails with
  // ECONNRESET.
  for (int attempt = 0; attempt < 2; ++attempt) {
    const ssize_t count = ::recv(control_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    // A one-byte message is not an error: it is the acknowledgement that await_own_descriptors()
    // did not read.
    if (count > 1) return unavailable(printable({buffer.data(), static_cast<size_t>(count)}));
  }
  if (WIFSIGNALED(status)) return concat("it was ended by ", signal_name(WTERMSIG(status)));
  return concat("its guest exited with status ", WEXITSTATUS(status));
}

}  // namespace carrel::launcher

#include "programs/host/bare_machine.h"
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/lineage.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "protocol/launcher_calls.h"

namespace carrel::host {

namespace {

// Makes `place` a symlink to `target`. An existing symlink is replaced. Anything else is moved
// aside, much as a mount would have hidden it.
Result<> put_link(const std::string& place, const std::string& target) {
  CARREL_CHECK(make_directories(parent_of(place), 0755));
  if (read_link(AT_FDCWD, place)) ::unlink(place.c_str());
  if (exists(place)) ::rename(place.c_str(), concat(place, ".moved-", random_id()).c_str());
  return ::symlink(target.c_str(), place.c_str()) == 0 ? Result<>() : fail_errno("make", place);
}

void remove_links(std::string_view folder, const std::string& leading_into) {
  for (const std::string& name : names_in(std::string(folder))) {
    const std::string place = resolve_against(folder, name);
    if (read_link(AT_FDCWD, place).value_or("").starts_with(leading_into)) ::unlink(place.c_str());
  }
}

Result<> give_to_user(const std::string& folder) {
  CARREL_CHECK(make_directories(folder, 0755));
  if (::chown(folder.c_str(), kUserId, kUserId) == 0) return {};
  return fail(Code::unenforceable, fail_errno("give the user 1000", folder).error().message,
              "use a machine whose root can change users, which one with a single id cannot");
}

// Adds the sandbox's user to `file` if it is missing, because programs that look up their user fail
// without an entry.
void add_account(const std::string& file, std::string_view line) {
  const std::string text = read_file(file).value_or("");
  if (text.contains(concat(":x:", kUserId, ":"))) return;
  if (const auto opened = open_path(file, O_WRONLY | O_APPEND | O_CREAT, 0644))
    write_fully(opened->get(), concat(text.empty() || text.ends_with('\n') ? "" : "\n", line));
}

// Sets up the folders, accounts and programs that the launcher's plan provides in other sandboxes.
Result<> set_up_machine(const std::string& guest, const std::string& bundles,
                        const std::vector<BundleMount>& wanted) {
  CARREL_CHECK(give_to_user(std::string(kWorkspace)));
  CARREL_CHECK(give_to_user(std::string(home_of(User::user))));
  add_account("/etc/passwd", concat(kUserPasswdStart, "/bin/bash\n"));
  add_account("/etc/group", concat(kUserGroupLine, "\n"));
  CARREL_CHECK(put_link(concat(kOwnPrograms, "/carrel-guest"), guest));
  CARREL_CHECK(put_link(concat(kSudoFolder, "/sudo"), guest));
  const std::string own_folder = parent_of(kOwnPrograms);
  if (::chmod(own_folder.c_str(), 01777) != 0) return fail_errno("set the mode of", own_folder);
  remove_links(kBundleRoot, bundles);
  for (const BundleMount& each : wanted) CARREL_CHECK(put_link(each.target, bundles + each.folder));
  return {};
}

std::unexpected<Error> unsupported_when_rented(std::string_view what) {
  return fail(Code::unenforceable, concat("a rented machine has no ", what),
              R"(use provider = "local")");
}

}  // namespace

Result<> leave_machine_network() {
  ifreq loopback{};
  std::ranges::copy(std::string_view("lo"), &loopback.ifr_name[0]);
  loopback.ifr_flags = IFF_UP;
  const Fd socket(::unshare(CLONE_NEWNET) == 0 ? ::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)
                                               : -1);
  if (socket && ::ioctl(socket.get(), SIOCSIFFLAGS, &loopback) == 0) return {};
  return fail(Code::unenforceable,
              fail_errno("shut the machine's network with a namespace").error().message,
              "nothing was run; to accept an open network, put enforce = false in [network]");
}

BareMachine::BareMachine(Loop& loop, std::string name, std::string bundles, pid_t guest, Fd stream)
    : loop_(loop),
      name_(std::move(name)),
      bundles_(std::move(bundles)),
      guest_(loop, guest),
      stream_(std::move(stream)) {}

Task<Result<std::unique_ptr<Machine>>> BareMachine::start(Loop* loop, std::string name,
                                                          std::string bundles,
                                                          std::vector<BundleMount> wanted) {
  CARREL_CO_TRY(const std::string guest, sibling_program("carrel-guest"));
  // Processes that outlive the guest are reparented to carrel-host, which can then find and kill
  // them.
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) co_return fail_errno("adopt orphans");
  const auto preparing = [&] {
    end_all_workloads();
    return set_up_machine(guest, bundles, wanted);
  };
  CARREL_CO_CHECK(co_await on_own_thread(loop, preparing));
  CARREL_CO_TRY(SocketPair stream, make_bulk_socket_pair());
  CARREL_CO_TRY(const SocketPair control, make_socket_pair(SOCK_SEQPACKET));
  CARREL_CO_TRY(const Fd nothing, open_path("/dev/null", O_RDWR));
  const std::array descriptors{stream.theirs.get(), nothing.get(), nothing.get(),
                               control.theirs.get()};
  const std::vector<std::string> argv{guest, std::string(wire::kServeBare)};
  CARREL_CO_TRY(const pid_t pid, spawn_program(argv, {}, descriptors));
  co_return std::make_unique<BareMachine>(*loop, std::move(name), std::move(bundles), pid,
                                          std::move(stream.ours));
}

Task<Result<>> BareMachine::enforce(Limits limits) {
  co_return !limits.needs_cgroup() && !limits.disk_bytes ? Result<>()
                                                         : unsupported_when_rented("limits");
}

Task<Result<>> BareMachine::mount(MountPlan /*plan*/) {
  co_return unsupported_when_rented("mounts");
}

Task<Result<>> BareMachine::attach(std::string digest, std::string target) {
  co_return put_link(target, bundles_ + bundle_folder(digest));
}

Task<Result<std::string>> BareMachine::ended() {
  const int status = co_await guest_.wait();
  const auto clearing = [] {
    end_all_workloads();
    // The machine may be switched off next.
    return sync_file_system(std::string(kWorkspace));
  };
  std::ignore = co_await on_own_thread(&loop_, clearing);
  co_return concat("its guest ended with status ", status);
}

}  // namespace carrel::host

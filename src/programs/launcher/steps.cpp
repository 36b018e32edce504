#include "programs/launcher/steps.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <sys/fsuid.h>
#include <array>
#include <csignal>
#include <cstring>
#include <map>

#include <netinet/in.h>
#include "lib/base/capabilities.h"
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "protocol/launcher_calls.h"

namespace carrel::launcher {
namespace {

bool force_folder(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) return true;
  if (!force_folder(parent_of(path))) return false;
  if (::lstat(path.c_str(), &status) == 0 &&
      ::rename(path.c_str(), concat(path, ".moved-", random_id()).c_str()) != 0)
    return false;
  return ::mkdir(path.c_str(), 0755) == 0;
}

bool use_ids_for_files(uid_t id) {
  ::setfsgid(id);
  ::setfsuid(id);
  // These calls report no failure, only the id from before.
  return std::cmp_equal(::setfsgid(id), id) && std::cmp_equal(::setfsuid(id), id);
}

// Performs one Step of a plan. On failure, each overload returns false with errno set.
class StepRunner {
 public:
  explicit StepRunner(const Filter& filter) : filter_(filter) {}

  bool operator()(const step::MakeFolder& s) const { return ::mkdir(s.path.c_str(), s.mode) == 0; }
  bool operator()(const step::SetOwner& s) const {
    return ::lchown(s.path.c_str(), s.uid, s.gid) == 0;
  }
  bool operator()(const step::MakeLink& s) const {
    return ::symlink(s.target.c_str(), s.path.c_str()) == 0;
  }
  bool operator()(const step::MakeFile& s) const {
    return ::mknod(s.path.c_str(), S_IFREG | 0444, 0) == 0;
  }
  bool operator()(const step::MoveAside& s) const {
    return ::rename(s.from.c_str(), s.to.c_str()) == 0 || errno == ENOENT;
  }
  bool operator()(const step::WriteSetting& s) const {
    return write_setting(s.path, s.value).has_value();
  }
  bool operator()(const step::Mount& s) const {
    if (::mount(s.type.c_str(), s.target.c_str(), s.type.c_str(), s.flags, s.options.c_str()) != 0)
      return false;
    if (!s.options.contains("upperdir=")) return true;
    // With no room for its work folder, overlayfs mounts read-only and tells only the kernel's log.
    struct statfs mounted{};
    if (::statfs(s.target.c_str(), &mounted) != 0) return false;
    errno = ENOSPC;
    return (mounted.f_flags & ST_RDONLY) == 0;
  }

  bool operator()(const step::CoverUnprivileged& s) const {
    const Fd layer(::open(s.layer.c_str(), O_PATH | O_CLOEXEC));
    const Fd target(::open(s.target.c_str(), O_PATH | O_CLOEXEC));
    const std::string options =
        concat("userxattr,lowerdir=", path_of(layer.get()), ":", path_of(target.get()));
    // Changing the id for files also takes away the capabilities over them.
    return layer && target && use_ids_for_files(kIdCount - 1) &&
           (*this)(step::Mount{"overlay", path_of(target.get()), MS_RDONLY | MS_NOSUID | MS_NODEV,
                               options}) &&
           use_ids_for_files(0);
  }

  bool operator()(const step::Bind& s) const {
    if (::mount(s.source.c_str(), s.target.c_str(), nullptr, MS_BIND | MS_REC, nullptr) != 0) {
      return false;
    }
    // The mount is made private, or a later mount on the host would appear inside it and be
    // writable.
    mount_attr attributes{.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                          .propagation = MS_PRIVATE};
    return !s.read_only || ::mount_setattr(AT_FDCWD, s.target.c_str(), AT_RECURSIVE, &attributes,
                                           sizeof attributes) == 0;
  }

  bool operator()(const step::OpenGroup& s) {
    groups_[s.source].reset(::open(s.source.c_str(), O_PATH | O_CLOEXEC));
    return groups_[s.source] || errno == ENOENT;
  }

  bool operator()(const step::BindGroup& s) {
    const Fd& group = groups_[s.source];
    return !group || (*this)(step::Bind{path_of(group.get()), s.target, true});
  }

  bool operator()(const step::BindInside& s) const {
    struct stat status{};
    if (::stat(s.source.c_str(), &status) != 0) return false;
    const bool has_target = S_ISDIR(status.st_mode)
                                ? force_folder(s.target)
                                : force_folder(parent_of(s.target)) &&
                                      ((*this)(step::MakeFile{s.target}) || errno == EEXIST);
    return has_target && (*this)(step::Bind{s.source, s.target, false});
  }

  bool operator()(const step::BindShifted& s) const {
    const auto ids = make_user_namespace(s.id_map, s.id_map, false);
    if (!ids) return false;
    const Fd tree(::open_tree(AT_FDCWD, s.source.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
    mount_attr attributes{.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_RDONLY,
                          .propagation = MS_PRIVATE,
                          .userns_fd = static_cast<uint64_t>(ids->get())};
    return tree &&
           ::mount_setattr(tree.get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes) == 0 &&
           ::move_mount(tree.get(), "", AT_FDCWD, s.target.c_str(), MOVE_MOUNT_F_EMPTY_PATH) == 0;
  }

  bool operator()(const step::AttachVolume& s) const {
    std::array<char, 1> carrier{};
    std::vector<Fd> mounts;
    return receive_with_descriptors(wire::kGuestStream, carrier, mounts) == 1 &&
           mounts.size() == 1 &&
           ::move_mount(mounts[0].get(), "", AT_FDCWD, s.target.c_str(), MOVE_MOUNT_F_EMPTY_PATH) ==
               0;
  }

  bool operator()(const step::MoveMount& s) const {
    return force_folder(s.target) &&
           ::mount(s.source.c_str(), s.target.c_str(), nullptr, MS_MOVE, nullptr) == 0 &&
           ::rmdir(s.source.c_str()) == 0;
  }

  bool operator()(const step::Unshare& s) const {
    return ::unshare(static_cast<int>(s.namespaces)) == 0;
  }
  bool operator()(const step::SetHostname& s) const {
    return ::sethostname(s.name.data(), s.name.size()) == 0 && ::setdomainname("(none)", 6) == 0;
  }

  bool operator()(const step::RaiseLoopback& /*step*/) const {
    const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    ifreq request{};
    std::memcpy(request.ifr_name, "lo", 3);
    request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
    if (!socket || ::ioctl(socket.get(), SIOCSIFFLAGS, &request) != 0) return false;
    // With no address but 127.0.0.1, glibc finds no IPv4 address for a caller with AI_ADDRCONFIG.
    const sockaddr_in second{AF_INET, 0, {htonl(INADDR_LOOPBACK + 1)}};
    std::memcpy(request.ifr_name, "lo:1", 5);
    std::memcpy(&request.ifr_addr, &second, sizeof second);
    return ::ioctl(socket.get(), SIOCSIFADDR, &request) == 0;
  }

  bool operator()(const step::BecomeRoot& /*step*/) const {
    // Raw system calls, because glibc's wrappers consult a thread list that is stale after a raw
    // clone.
    return ::syscall(SYS_setgroups, 0, nullptr) == 0 && ::syscall(SYS_setresgid, 0, 0, 0) == 0 &&
           ::syscall(SYS_setresuid, 0, 0, 0) == 0;
  }

  bool operator()(const step::EnterRoot& s) const {
    // With both arguments the same, the old root ends up on top of the new (pivot_root(2)).
    return ::chdir(s.path.c_str()) == 0 && ::syscall(SYS_pivot_root, ".", ".") == 0 &&
           ::umount2(".", MNT_DETACH) == 0 && ::chdir("/") == 0;
  }

  bool operator()(const step::MakeRootNamespace& s) const {
    auto nested =
        make_user_namespace(concat("0 ", s.user.uid, " 1"), concat("0 ", s.user.gid, " 1"), true);
    return nested && ::dup2(nested->release(), wire::kGuestRootNamespace) >= 0 &&
           ::fcntl(wire::kGuestRootNamespace, F_SETFD, 0) == 0;
  }

  bool operator()(const step::Confine& /*step*/) const {
    // The inherited keyring stays out of reach, because the filter allows none of the key
    // management calls.
    return limit_capabilities_to(kGuestCapabilities) &&
           keep_capabilities_across_exec(kGuestCapabilities) && load_filter(filter_);
  }

  bool operator()(const step::RunGuest& s) const {
    // The parent-death signal is set last, because a change of ids clears it. If the launcher has
    // already died, the daemon kills the guest. If the daemon has died too, the guest exits because
    // its stream is closed.
    if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0) return false;
    const std::vector<std::string> argv{"carrel-guest"};
    ::execve(s.path.c_str(), c_strings(argv).data(), c_strings({}).data());
    return false;
  }

 private:
  const Filter& filter_;
  std::map<std::string, Fd> groups_;
};

}  // namespace

// A user namespace can only be made by a process, so a short-lived one is made for the purpose.
Result<Fd> make_user_namespace(std::string_view uid_map, std::string_view gid_map,
                               bool deny_setgroups) {
  // The child shares this process's memory, which avoids copying it, and touches nothing but its
  // own stack.
  alignas(16) std::array<char, 4096> stack;
  const auto wait_to_be_killed = [](void*) -> int {
    for (;;) ::syscall(SYS_ppoll, nullptr, 0, nullptr, nullptr, 0);
  };
  const pid_t pid = ::clone(wait_to_be_killed, stack.data() + stack.size(),
                            CLONE_NEWUSER | CLONE_VM | CLONE_FILES | SIGCHLD, nullptr);
  if (pid < 0) return fail_errno("make a user namespace");
  const AtExit end_it([pid] {
    ::kill(pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
  });
  CARREL_CHECK(write_id_maps(pid, uid_map, gid_map, deny_setgroups));
  return open_path(concat("/proc/", pid, "/ns/user"), O_RDONLY);
}

Result<> perform_all(std::span<const Step> steps, const Filter& filter) {
  StepRunner runner(filter);
  for (const Step& step : steps) {
    if (std::visit(runner, step)) continue;
    const int number = errno;
    return fail_errno(describe(step), {}, number);
  }
  return {};
}

Result<> perform_in_own_namespace(std::span<const Step> steps) {
  if (::unshare(CLONE_NEWNS) != 0 ||
      ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
    return fail_errno("make a mount namespace");
  }
  return perform_all(steps, {});
}

Result<> write_id_maps(pid_t pid, std::string_view uid_map, std::string_view gid_map,
                       bool deny_setgroups) {
  if (deny_setgroups) CARREL_CHECK(write_setting(concat("/proc/", pid, "/setgroups"), "deny"));
  CARREL_CHECK(write_setting(concat("/proc/", pid, "/uid_map"), uid_map));
  return write_setting(concat("/proc/", pid, "/gid_map"), gid_map);
}

}  // namespace carrel::launcher

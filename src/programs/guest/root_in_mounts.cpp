#include "programs/guest/root_in_mounts.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "programs/guest/processes.h"

namespace carrel::guest {
namespace {

// Returns the folder that holds `path`, if that lies in a writable mount and in no overlay.
Fd folder_in_mount(std::span<const Zone> zones, const std::string& path) {
  const Zone* zone = zone_at(zones, path);
  if (zone == nullptr || zone->access != Access::writable) return {};
  Fd folder = open_resolved(AT_FDCWD, zone->path == path ? path : parent_of(path), O_PATH,
                            RESOLVE_NO_SYMLINKS);
  struct statfs mount{};
  if (!folder || ::fstatfs(folder.get(), &mount) != 0 || mount.f_type == OVERLAYFS_SUPER_MAGIC)
    return {};
  return folder;
}

bool is_one_of(long number, std::initializer_list<long> numbers) {
  return std::ranges::count(numbers, number) > 0;
}

#ifdef SYS_open
constexpr long kChown = SYS_chown, kLchown = SYS_lchown, kSymlink = SYS_symlink;
#else
constexpr long kChown = -1, kLchown = -1, kSymlink = -1;
#endif

mode_t umask_of(pid_t thread) {
  const std::string status = read_file(concat("/proc/", thread, "/status")).value_or("");
  const size_t line = status.find("\nUmask:");
  return line == std::string::npos
             ? 022
             : static_cast<mode_t>(std::strtoul(&status[line + 7], nullptr, 8));
}

// Repeats a call that has one path, for the new entry `name`. Returns an errno value, or nullopt if
// it has answered the call.
std::optional<int> make_entry(const WaitingCall& waiting, const PathCall& call, const Fd& folder,
                              const std::string& name) {
  const auto outcome = [](int result) { return result == 0 ? 0 : errno; };
  const auto mode = static_cast<mode_t>(waiting.argument(call.first.path + 1));
  if (is_one_of(call.number, {SYS_symlinkat, kSymlink}))
    return outcome(
        ::symlinkat(waiting.read_path(0).value_or("").c_str(), folder.get(), name.c_str()));
  if (call.first.act == Act::make_folder)
    return outcome(::mkdirat(folder.get(), name.c_str(), mode));
  if (call.first.act == Act::create) return outcome(::mknodat(folder.get(), name.c_str(), mode, 0));
  open_how how{.flags = O_WRONLY, .mode = mode};
  if (call.number == SYS_openat2) {
    waiting.read_memory(waiting.argument(2), {reinterpret_cast<char*>(&how), sizeof how});
  } else if (call.open_flags >= 0) {
    how = {.flags = waiting.argument(call.open_flags),
           .mode = waiting.argument(call.open_flags + 1)};
  }
  const auto flags = static_cast<int>(how.flags);
  const Fd file(::openat(folder.get(), name.c_str(), flags | O_CREAT | O_EXCL | O_CLOEXEC,
                         static_cast<mode_t>(how.mode)));
  if (!file && errno != EEXIST) return errno;
  // If another process has just made the file, the kernel knows what to do.
  file ? waiting.finish_with_descriptor(file, (flags & O_CLOEXEC) != 0) : waiting.let_through();
  return std::nullopt;
}

int link_or_rename(const WaitingCall& waiting, const PathCall& call, const std::string& from,
                   const Fd& folder, const std::string& name) {
  const auto flags = call.number == SYS_renameat2 ? static_cast<unsigned>(waiting.argument(4)) : 0U;
  const Fd source = open_resolved(AT_FDCWD, parent_of(from), O_PATH, RESOLVE_NO_SYMLINKS);
  const int result =
      call.first.act == Act::link_to
          ? ::linkat(source.get(), name_of(from).c_str(), folder.get(), name.c_str(), 0)
          : ::renameat2(source.get(), name_of(from).c_str(), folder.get(), name.c_str(), flags);
  return result == 0 ? 0 : errno;
}

}  // namespace

bool answer_root_in_mount(const WaitingCall& waiting, std::span<const Zone> zones, Owner user) {
  const auto pass_over_chown = [&](const std::string& path) {
    return folder_in_mount(zones, path) && (waiting.finish(0), true);
  };
  if (zones.empty()) return false;
  if (waiting.number() == SYS_fchown) return pass_over_chown(folder_of(waiting, 0));
  const PathCall* call = find_path_call(waiting.number());
  const auto first = call != nullptr ? first_argument(waiting, *call) : std::nullopt;
  const auto place =
      first && first->act != Act::read ? place_of(waiting, *first, {}) : std::nullopt;
  if (!place || judge(zones, first->act, *place)) return false;
  if (is_one_of(call->number, {SYS_fchownat, kChown, kLchown}))
    return place->exists() && pass_over_chown(place->path);

  const bool has_second = call->second.path >= 0;
  const auto made = has_second ? place_of(waiting, call->second, {}) : place;
  const bool makes = has_second ? place->exists()
                                : first->act == Act::create || first->act == Act::make_folder ||
                                      first->act == Act::write_or_create ||
                                      first->act == Act::read_or_create;
  if (!makes || !made || made->holds != Place::Holds::nothing ||
      (has_second && judge(zones, call->second.act, *made)))
    return false;
  const Fd folder = folder_in_mount(zones, made->path);
  if (!folder || file_system_uid(waiting.thread()) != 0) return false;

  const mode_t mask = ::umask(umask_of(waiting.thread()));
  const auto [uid, gid] = std::pair(::setfsuid(user.uid), ::setfsgid(user.gid));
  const AtExit restore([mask, uid = uid, gid = gid] {
    ::setfsuid(static_cast<uid_t>(uid));
    ::setfsgid(static_cast<gid_t>(gid));
    ::umask(mask);
  });
  const std::string name = name_of(made->path);
  const std::optional<int> error = has_second
                                       ? link_or_rename(waiting, *call, place->path, folder, name)
                                       : make_entry(waiting, *call, folder, name);
  if (error) waiting.finish(*error);
  return true;
}

}  // namespace carrel::guest

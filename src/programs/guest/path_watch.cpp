#include "programs/guest/path_watch.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <linux/openat2.h>
#include <algorithm>
#include <cstring>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "model/plan/machine.h"
#include "programs/guest/movable_folder.h"
#include "programs/guest/set_id.h"
#include "programs/guest/watched_calls.h"
#include "protocol/codec.h"

namespace carrel::guest {
namespace {

using Holds = Place::Holds;

// Resolves a path as the kernel would for the given thread. to() returns nullopt where the kernel
// would give up, as in a symlink loop.
class Walk {
 public:
  explicit Walk(pid_t thread) : self_(concat("/proc/", thread)) {}

  std::optional<Place> to(const std::string& path, bool follows, std::string start = {}) {
    if (!path.starts_with('/')) {
      if (!start.starts_with('/')) return std::nullopt;
      stand_at(std::move(start));
    }
    push(path);
    for (int links = 0; !ahead_.empty();) {
      const std::string name = std::move(ahead_.back());
      ahead_.pop_back();
      if (place_.holds != Holds::folder) {
        place_.path += "/" + name;
        place_.holds = Holds::no_parent;
      } else if (name == "..") {
        if (place_.path != root()) stand_at(parent_of(place_.path));
      } else if (name != "." && !enter(name, follows || !ahead_.empty()) && ++links > 40) {
        return std::nullopt;
      }
    }
    return place_;
  }

 private:
  const std::string& root() {
    if (root_.empty()) root_ = read_link(AT_FDCWD, self_ + "/root").value_or("/");
    return root_;
  }

  void stand_at(std::string folder) {
    place_.path = std::move(folder);
    place_.holds = Holds::folder;
    place_.existing = place_.path.size();
  }

  void push(std::string_view path) {
    if (path.starts_with('/')) stand_at(root());
    const auto names = split(path, '/');
    ahead_.insert(ahead_.end(), names.rbegin(), names.rend());
  }

  // Returns false if `name` is a symlink to follow. Its target has then been pushed onto `ahead_`.
  bool enter(const std::string& name, bool follows) {
    std::string next = resolve_against(place_.path, name);
    if (next == "/proc/self" || next == "/proc/thread-self") next = self_;
    struct stat status{};
    if (::lstat(next.c_str(), &status) != 0) {
      place_.holds = errno == ENOENT ? Holds::nothing : Holds::no_parent;
    } else if (S_ISLNK(status.st_mode) && follows) {
      push(read_link(AT_FDCWD, next).value_or(""));
      return false;
    } else {
      place_.holds = S_ISDIR(status.st_mode)   ? Holds::folder
                     : S_ISREG(status.st_mode) ? Holds::file
                                               : Holds::other;
      place_.existing = next.size();
    }
    place_.path = std::move(next);
    return true;
  }

  std::string self_;
  std::string root_;
  Place place_;
  // The path components still to resolve, in reverse order.
  std::vector<std::string> ahead_;
};

// Returns nullopt for an O_PATH open, which neither reads nor writes.
std::optional<PathArgument> first_argument(const WaitingCall& waiting, const PathCall& call) {
  PathArgument argument = call.first;
  if (call.at_flags >= 0 &&
      (waiting.argument(call.at_flags) & (AT_SYMLINK_NOFOLLOW | AT_SYMLINK_FOLLOW)) != 0)
    argument.follows = !argument.follows;
  if (call.open_flags < 0) return argument;
  uint64_t flags = waiting.argument(call.open_flags);
  if (call.number == SYS_openat2)
    waiting.read_memory(flags, {reinterpret_cast<char*>(&flags), sizeof flags});
  if ((flags & O_PATH) != 0) return std::nullopt;
  const bool writes = (flags & (O_WRONLY | O_RDWR | O_TRUNC)) != 0;
  if ((flags & O_CREAT) == 0) {
    argument.act = writes ? Act::write : Act::read;
  } else if ((flags & O_EXCL) == 0) {
    argument.act = writes ? Act::write_or_create : Act::read_or_create;
  } else {
    argument.act = Act::create;
  }
  argument.follows = (flags & O_NOFOLLOW) == 0 && argument.act != Act::create;
  return argument;
}

std::string folder_of(const WaitingCall& waiting, int index) {
  const int number = index >= 0 ? static_cast<int>(waiting.argument(index)) : AT_FDCWD;
  const auto link = read_link(
      AT_FDCWD,
      concat("/proc/", waiting.thread(), number == AT_FDCWD ? "/cwd" : concat("/fd/", number)));
  if (link || number == AT_FDCWD) return link.value_or("");
  // With a single host id, the guest cannot read /proc/PID/fd of a process that is not dumpable.
  const Fd copy = waiting.copy_descriptor(index);
  return read_link(AT_FDCWD, path_of(copy.get())).value_or("");
}

// The fast path, with one lookup instead of one per component. True if the path as spelled is clear
// of every denied zone and contains no symlink.
bool is_plainly_free(std::span<const Zone> zones, const std::string& spelled) {
  const std::string path = plain_path(spelled);
  const auto is_near = [&](const Zone& zone) {
    return is_within(zone.path, path) ||
           (zone.access != Access::writable && is_within(path, zone.path));
  };
  if (spelled.contains("..") || std::ranges::any_of(zones, is_near)) return false;
  const Fd found = open_resolved(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
  return found || errno == ENOENT;
}

// Resolves a path argument. If `zones` is not empty, returns nullopt for a path that plainly
// touches none of them.
std::optional<Place> place_of(const WaitingCall& waiting, const PathArgument& argument,
                              std::span<const Zone> zones) {
  const auto path = waiting.read_path(argument.path);
  if (!path || path->empty()) return std::nullopt;
  const bool is_absolute = path->starts_with('/');
  const std::string start =
      is_absolute ? read_link(AT_FDCWD, concat("/proc/", waiting.thread(), "/root")).value_or("/")
                  : folder_of(waiting, argument.folder);
  if (!zones.empty() && is_plainly_free(zones, concat(start, "/", *path))) return std::nullopt;
  return Walk(waiting.thread()).to(*path, argument.follows, start);
}

}  // namespace

void PathWatch::adopt(const std::vector<Zone>& zones) {
  zones_.clear();
  spellings_.clear();
  const auto real = [](const Zone& zone, bool follows) {
    Zone found = zone;
    if (const auto place = Walk(::getpid()).to(zone.path, follows)) found.path = place->path;
    return found;
  };
  std::string mount;
  for (const Zone& zone : zones) {
    const Zone followed = real(zone, true);
    if (zone.is_mount) mount = followed.path;
    if (zone.is_mount && mount != zone.path) spellings_[mount] = zone.path;
    // For a symlink, both the link and its target are guarded, as far as they lie within the mount.
    const Zone itself = real(zone, false);
    if (itself.path != followed.path && is_within(itself.path, mount)) zones_.push_back(itself);
    if (is_within(followed.path, mount)) zones_.push_back(followed);
  }
  std::erase_if(held_, [this](const auto& held) {
    const Zone* zone = zone_at(zones_, held.first);
    if (zone != nullptr && zone->awaits_overlay) return false;
    held.second.finish(0);
    return true;
  });
}

void PathWatch::allow_rename(const WaitingCall& waiting, const PathArgument& to,
                             const Place& place) const {
  const Zone* zone = zone_at(zones_, place.path);
  if (place.holds != Holds::folder || (zone != nullptr && !zone->is_overlay))
    return waiting.let_through();
  const auto destination = place_of(waiting, to, {});
  if (!destination || !is_rename_within_overlay(waiting.thread(), place.path, destination->path))
    return waiting.let_through();
  // The copy may take long, and the guest must go on serving.
  const pid_t helper = fork_with(0);
  if (helper < 0) waiting.finish(ENOMEM);
  if (helper != 0) return;
  const int error = make_movable(place.path);
  // After any other failure the kernel says EXDEV, on which programs fall back on a copy.
  error == ENOSPC || error == EDQUOT ? void(waiting.finish(error)) : waiting.let_through();
  ::_exit(0);
}

void PathWatch::make_for_overlay(const WaitingCall& waiting, const std::string& path) {
  // The guest's own id may have no counterpart in the mount.
  const auto [uid, gid] = std::pair(::setfsuid(kUserId), ::setfsgid(kUserId));
  const int error = ::mkdir(path.c_str(), 0755) == 0 ? 0 : errno;
  ::setfsuid(static_cast<uid_t>(uid));
  ::setfsgid(static_cast<gid_t>(gid));
  if (error != 0) return void(waiting.finish(error));
  held_.emplace_back(path, waiting);
  session_.note(wire::encode(wire::GuestNote(wire::FolderMade{})));
}

std::string PathWatch::as_target(std::string path) const {
  // A file call first writes a temporary file next to its target, so the access it needs is to the
  // folder.
  if (name_of(path).starts_with(".carrel-")) path = parent_of(path);
  for (const auto& [real, declared] : spellings_) {
    if (is_within(path, real)) return declared + path.substr(real.size());
  }
  return path;
}

void PathWatch::deny_special_file(const WaitingCall& waiting, const std::string& path, int error) {
  const wire::PathDenied denied{
      .call = waiting.call(), .path = as_target(path), .is_special = true};
  session_.note(wire::encode(wire::GuestNote(denied)));
  waiting.finish(error);
}

bool PathWatch::refuse_socket(const WaitingCall& waiting) {
  if (std::ranges::none_of(zones_, &Zone::refuses_sockets)) return false;
  const int index = waiting.number() == SYS_connect ? 1 : 4;
  sockaddr_un address{};
  const size_t size =
      std::min<size_t>(static_cast<socklen_t>(waiting.argument(index + 1)), sizeof address);
  waiting.read_memory(waiting.argument(index), {reinterpret_cast<char*>(&address), size});
  const std::string path(address.sun_path, ::strnlen(address.sun_path, sizeof address.sun_path));
  if (address.sun_family != AF_UNIX || path.empty()) return false;
  const auto place = Walk(waiting.thread()).to(path, true, folder_of(waiting, -1));
  const Zone* zone = place && place->holds == Holds::other ? zone_at(zones_, place->path) : nullptr;
  if (zone == nullptr || !zone->refuses_sockets) return false;
  deny_special_file(waiting, place->path, EACCES);
  return true;
}

bool PathWatch::answer_set_id(const WaitingCall& waiting) {
  const ModeCall* call = find_mode_call(waiting.number());
  const auto mode = static_cast<mode_t>(call != nullptr ? waiting.argument(call->mode) : 0);
  if ((mode & (S_ISUID | S_ISGID)) == 0 || std::ranges::none_of(zones_, &Zone::refuses_set_id))
    return false;
  const auto place = call->path >= 0
                         ? place_of(waiting, {call->folder, call->path, Act::change, true}, {})
                         : std::nullopt;
  const Fd file = place               ? open_path(place->path, O_PATH | O_NOFOLLOW).value_or(Fd())
                  : call->folder >= 0 ? waiting.copy_descriptor(call->folder)
                                      : Fd();
  if (!file) {
    waiting.finish(ENOENT);
  } else if (may_have_set_id(file)) {
    waiting.finish(change_mode_for(waiting.thread(), file, mode));
  } else {
    const std::string path = read_link(AT_FDCWD, path_of(file.get())).value_or("");
    zone_at(zones_, path) != nullptr ? deny_special_file(waiting, path, EPERM)
                                     : void(waiting.finish(EPERM));
  }
  return true;
}

void PathWatch::consider(const WaitingCall& waiting) {
  if (answer_set_id(waiting)) return;
  const PathCall* call = find_path_call(waiting.number());
  const auto argument = call != nullptr ? first_argument(waiting, *call) : std::nullopt;
  // The second path matters only if the first exists, so the first must be resolved without the
  // fast path.
  const bool has_second = call != nullptr && call->second.path >= 0;
  const auto place =
      argument ? place_of(waiting, *argument, has_second ? std::span<const Zone>() : zones_)
               : std::nullopt;
  if (!place) return waiting.let_through();
  auto refusal = judge(zones_, argument->act, *place);
  if ((!refusal || refusal->error == EXDEV) && has_second && place->exists()) {
    const auto named = place_of(waiting, call->second, zones_);
    if (auto there = named ? judge(zones_, call->second.act, *named) : std::nullopt)
      refusal = std::move(there);
  }
  if (!refusal && argument->act == Act::move_away)
    return allow_rename(waiting, call->second, *place);
  if (!refusal) return waiting.let_through();
  if (refusal->zone != nullptr && refusal->zone->awaits_overlay &&
      refusal->zone->path == place->path && argument->act == Act::make_folder)
    return make_for_overlay(waiting, place->path);
  if (refusal->zone != nullptr) {
    const wire::PathDenied denied{waiting.call(), as_target(refusal->target),
                                  refusal->zone->access == Access::hidden,
                                  argument->act == Act::make_folder};
    session_.note(wire::encode(wire::GuestNote(denied)));
    check_guards();
  }
  waiting.finish(refusal->error);
}

void PathWatch::check_guards() {
  const auto is_bare = [this](const Zone& zone) {
    struct statx status{};
    return (zone.access == Access::guarded || zone.access == Access::hidden) &&
           !zone.awaits_overlay && zone_at(zones_, zone.path)->path == zone.path &&
           ::statx(AT_FDCWD, zone.path.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0 &&
           zone_at(zones_, parent_of(zone.path)) != nullptr;
  };
  if (std::ranges::any_of(zones_, is_bare))
    session_.note(wire::encode(wire::GuestNote(wire::GuardMissing{})));
}

}  // namespace carrel::guest

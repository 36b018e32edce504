#include "programs/guest/path_walk.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"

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

int number_of_folder(const WaitingCall& waiting, int index) {
  return index >= 0 ? static_cast<int>(waiting.argument(index)) : AT_FDCWD;
}

std::string link_to_folder(const WaitingCall& waiting, int number) {
  return concat("/proc/", waiting.thread(), number == AT_FDCWD ? "/cwd" : concat("/fd/", number));
}

}  // namespace

std::optional<Place> resolve_for(pid_t thread, const std::string& path, bool follows,
                                 std::string start) {
  return Walk(thread).to(path, follows, std::move(start));
}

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
  const int number = number_of_folder(waiting, index);
  const auto link = read_link(AT_FDCWD, link_to_folder(waiting, number));
  if (link || number == AT_FDCWD) return link.value_or("");
  // With a single host id, the guest cannot read /proc/PID/fd of a process that is not dumpable.
  const Fd copy = waiting.copy_descriptor(index);
  return read_link(AT_FDCWD, path_of(copy.get())).value_or("");
}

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

std::optional<struct stat> quick_stat(const WaitingCall& waiting, const PathArgument& argument) {
  const std::string path = waiting.read_path(argument.path).value_or("");
  // These would lead to the guest's own descriptors.
  if (path.starts_with("/proc/") || path.starts_with("/dev/fd/")) return std::nullopt;
  const std::string start =
      path.starts_with('/') ? concat("/proc/", waiting.thread(), "/root")
                            : link_to_folder(waiting, number_of_folder(waiting, argument.folder));
  struct stat status{};
  if (::fstatat(AT_FDCWD, concat(start, "/", path).c_str(), &status,
                argument.follows ? 0 : AT_SYMLINK_NOFOLLOW) != 0 &&
      errno != ENOENT)
    return std::nullopt;
  return status;
}

std::optional<struct stat> stat_descriptor(const WaitingCall& waiting, int index) {
  struct stat status{};
  if (::stat(link_to_folder(waiting, number_of_folder(waiting, index)).c_str(), &status) != 0)
    return std::nullopt;
  return status;
}

}  // namespace carrel::guest

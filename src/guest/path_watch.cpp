#include "guest/path_watch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "guest/watched_calls.h"
#include "wire/codec.h"

namespace carrel::guest {
namespace {

using Holds = Place::Holds;

// Follows a path as the kernel would for that thread. Nothing if it would give up.
class Walk {
 public:
  explicit Walk(pid_t thread) : self_(concat("/proc/", thread)) {}

  std::optional<Place> to(int folder, const std::string& path, bool follows) {
    if (!path.starts_with('/')) {
      auto start =
          read_link(AT_FDCWD, folder == AT_FDCWD ? self_ + "/cwd" : concat(self_, "/fd/", folder));
      if (!start || !start->starts_with('/')) return std::nullopt;
      stand_at(std::move(*start));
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

  // False if it was a link, whose target now lies ahead.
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
  // The last comes first.
  std::vector<std::string> ahead_;
};

// Nothing for an open that neither reads nor writes.
std::optional<PathArgument> first_argument(const WaitingCall& waiting, const PathCall& call) {
  PathArgument argument = call.first;
  if (call.at_flags >= 0)
    argument.follows = (waiting.argument(call.at_flags) & AT_SYMLINK_NOFOLLOW) == 0;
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

std::optional<Place> place_of(const WaitingCall& waiting, const PathArgument& argument) {
  const auto path = waiting.read_path(argument.path);
  if (!path || path->empty()) return std::nullopt;
  const int folder =
      argument.folder >= 0 ? static_cast<int>(waiting.argument(argument.folder)) : AT_FDCWD;
  return Walk(waiting.thread()).to(folder, *path, argument.follows);
}

}  // namespace

void PathWatch::adopt(const std::vector<Zone>& zones) {
  zones_.clear();
  // A link is guarded, and so is what it leads to.
  for (const Zone& zone : zones) {
    for (const bool follows : {false, true}) {
      const auto place = Walk(::getpid()).to(AT_FDCWD, zone.path, follows);
      const std::string& path = place ? place->path : zone.path;
      if (!follows || path != zones_.back().path) zones_.push_back({path, zone.access, zone.fixed});
    }
  }
}

void PathWatch::consider(const WaitingCall& waiting) {
  const PathCall* call = find_path_call(waiting.number());
  const auto argument = call != nullptr ? first_argument(waiting, *call) : std::nullopt;
  const auto place = argument ? place_of(waiting, *argument) : std::nullopt;
  if (!place) return waiting.let_through();
  auto refusal = judge(zones_, argument->act, *place);
  if (!refusal && call->second.path >= 0 && place->exists()) {
    if (const auto renamed = place_of(waiting, call->second))
      refusal = judge(zones_, call->second.act, *renamed);
  }
  if (!refusal) return waiting.let_through();
  if (refusal->zone != nullptr) {
    const wire::PathDenied denied{waiting.call(), refusal->target,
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
           zone_at(zones_, zone.path)->path == zone.path &&
           ::statx(AT_FDCWD, zone.path.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0 &&
           zone_at(zones_, parent_of(zone.path)) != nullptr;
  };
  if (std::ranges::any_of(zones_, is_bare))
    session_.note(wire::encode(wire::GuestNote(wire::GuardMissing{})));
}

}  // namespace carrel::guest

#include "programs/guest/path_watch.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/command.h"
#include "model/plan/machine.h"
#include "programs/guest/movable_folder.h"
#include "programs/guest/overlay_paths.h"
#include "programs/guest/path_walk.h"
#include "programs/guest/set_id.h"
#include "programs/guest/watched_calls.h"
#include "protocol/codec.h"

namespace carrel::guest {

using Holds = Place::Holds;

namespace {

// Whether a mount lies on the path, which may be a link. nullopt if there is nothing at the path.
std::optional<bool> has_cover(const std::string& path) {
  struct statx status{};
  if (::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) != 0) return std::nullopt;
  return (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

}  // namespace

void PathWatch::adopt(const std::vector<Zone>& zones) {
  zones_.clear();
  spellings_.clear();
  const auto real = [](const Zone& zone, bool follows) {
    Zone found = zone;
    if (const auto place = resolve_for(::getpid(), zone.path, follows)) found.path = place->path;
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
  needs_ = Watching::renames;
  bool is_in_overlay = false;
  for (const Zone& zone : zones_) {
    if (zone.is_mount) is_in_overlay = zone.is_overlay;
    // The kernel drops a cover when the host replaces the file beneath it, but a cover on an
    // overlay lies on the overlay's own entry, and lasts.
    if (zone.access == Access::writable ||
        (zone.access == Access::hidden && is_in_overlay && has_cover(zone.path) == true))
      continue;
    needs_ =
        std::max(needs_, zone.access == Access::hidden ? Watching::reads_too : Watching::writes);
  }
  std::erase_if(held_, [this](const auto& held) {
    const Zone* zone = zone_at(zones_, held.first);
    if (zone != nullptr && zone->awaits_overlay) return false;
    held.second.finish(0);
    return true;
  });
}

void PathWatch::allow_rename(const WaitingCall& waiting, const PathArgument& to,
                             const Place& place) {
  const Zone* zone = zone_at(zones_, place.path);
  if (place.holds != Holds::folder || (zone != nullptr && !zone->is_overlay))
    return waiting.let_through();
  const auto destination = place_of(waiting, to, {});
  if (!destination || !is_rename_within_overlay(waiting.thread(), place.path, destination->path))
    return waiting.let_through();
  waiting.answer_in_child([&] {
    const int error = make_movable(
        place.path, [this](const std::string& file) { linked_files_.copy_up(zones_, file); });
    // After any other failure the kernel says EXDEV, on which programs fall back on a copy.
    is_out_of_room(error) ? void(waiting.finish(error)) : waiting.let_through();
  });
}

void PathWatch::make_for_overlay(const WaitingCall& waiting, const std::string& path) {
  // The guest's own id may have no counterpart in the mount.
  const auto [uid, gid] = std::pair(::setfsuid(user_.uid), ::setfsgid(user_.gid));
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
  if (is_pending_name(name_of(path))) path = parent_of(path);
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
  const auto place = resolve_for(waiting.thread(), path, true, folder_of(waiting, -1));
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

bool PathWatch::can_pass_unresolved(const WaitingCall& waiting, const PathArgument& first) const {
  if (first.act == Act::link_to) return false;
  if (first.act != Act::move_away) return needs_ == Watching::renames;
  const std::optional<struct stat> seen =
      zones_.empty() ? quick_stat(waiting, first) : std::nullopt;
  return seen && !S_ISDIR(seen->st_mode);
}

void PathWatch::consider(const WaitingCall& waiting) {
  if (answer_set_id(waiting)) return;
  const PathCall* call = find_path_call(waiting.number());
  const bool is_rename = call != nullptr && call->first.act == Act::move_away;
  if (is_rename) hard_links_.note_rename(waiting, *call);
  const bool may_clone = is_rename && hard_links_.is_start_of_clone(waiting, call->first);
  if (call != nullptr && !may_clone && can_pass_unresolved(waiting, call->first))
    return waiting.let_through();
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
  if (!refusal && may_clone && place->holds == Holds::file)
    return hard_links_.prepare_clone(waiting, place->path);
  if (!refusal && is_rename) return allow_rename(waiting, call->second, *place);
  if (!refusal && argument->act == Act::link_to)
    return hard_links_.allow(waiting, *place, call->second, zone_at(zones_, place->path));
  if (!refusal) return waiting.let_through();
  if (refusal->zone != nullptr && refusal->zone->awaits_overlay &&
      refusal->zone->path == place->path && argument->act == Act::make_folder)
    return make_for_overlay(waiting, place->path);
  if (refusal->zone != nullptr) {
    const wire::PathDenied denied{
        .call = waiting.call(),
        .path = as_target(refusal->target),
        .is_hidden = refusal->zone->access == Access::hidden,
        .is_folder = argument->act == Act::make_folder,
        .changes_folder = (has_second || !place->exists() || argument->act == Act::remove) &&
                          !is_pending_name(name_of(refusal->target))};
    session_.note(wire::encode(wire::GuestNote(denied)));
    check_guards();
  }
  waiting.finish(refusal->error);
}

void PathWatch::check_guards() {
  const auto is_bare = [this](const Zone& zone) {
    return (zone.access == Access::guarded || zone.access == Access::hidden) &&
           !zone.awaits_overlay && zone_at(zones_, zone.path)->path == zone.path &&
           has_cover(zone.path) == false && zone_at(zones_, parent_of(zone.path)) != nullptr;
  };
  if (std::ranges::any_of(zones_, is_bare))
    session_.note(wire::encode(wire::GuestNote(wire::GuardMissing{})));
}

}  // namespace carrel::guest

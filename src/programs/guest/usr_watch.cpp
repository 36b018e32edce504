#include "programs/guest/usr_watch.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/bulk.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "programs/guest/path_walk.h"
#include "programs/guest/set_id.h"
#include "protocol/codec.h"
#include "protocol/notes.h"

namespace carrel::guest {
namespace {

bool belongs_to_host(const std::string& path, uid_t own_id) {
  const Result<Fd> file = open_path(path, O_PATH | O_NOFOLLOW);
  struct stat status{};
  // The kernel shows an id that has no counterpart as this one.
  constexpr uid_t kUnmapped = 65534;
  return file && ::fstat(file->get(), &status) == 0 && status.st_uid == kUnmapped &&
         own_id != kUnmapped && is_on_own_mount(*file);
}

bool changes_the_file_itself(Act act) {
  return act == Act::write || act == Act::write_or_create || act == Act::change ||
         act == Act::move_away || act == Act::link_to;
}

Result<> replace_with_copy(const std::string& path) {
  if (const Result<std::string> target = read_link(AT_FDCWD, path)) {
    if (::unlink(path.c_str()) == 0 && ::symlink(target->c_str(), path.c_str()) == 0) return {};
    return fail_errno("copy", path);
  }
  CARREL_TRY(const Fd from, open_path(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (::fstat(from.get(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  CARREL_TRY(const Fd folder, open_path(parent_of(path), O_PATH | O_DIRECTORY));
  CARREL_TRY(PendingFile copy, PendingFile::create(folder.get(), name_of(path), 0600));
  CARREL_CHECK(send_from_file(from.get(), copy.fd(), status.st_size, path));
  const std::array times{status.st_atim, status.st_mtim};
  if (::fchmod(copy.fd(), status.st_mode & 0777U) != 0 || ::futimens(copy.fd(), times.data()) != 0)
    return fail_errno("copy", path);
  return copy.commit();
}

}  // namespace

bool UsrWatch::hold(const WaitingCall& waiting) {
  const PathCall* call = find_path_call(waiting.number());
  const auto first = call != nullptr ? first_argument(waiting, *call) : std::nullopt;
  if (!first || first->act == Act::read) return false;
  static const std::array zones{Zone{"/usr", Access::read_only}};
  for (const PathArgument& argument : {*first, call->second}) {
    const auto place = argument.path >= 0 ? place_of(waiting, argument, zones) : std::nullopt;
    if (!place || !is_within(place->path, "/usr")) continue;
    const bool changes_it = place->exists() && changes_the_file_itself(argument.act);
    const bool is_folder = place->holds == Place::Holds::folder;
    if (mirror_ != Mirror::whole &&
        belongs_to_host(changes_it && is_folder ? place->path : parent_of(place->path), own_id_)) {
      if (std::exchange(mirror_, Mirror::asked_for) == Mirror::partial)
        session_.note(wire::encode(wire::GuestNote(wire::UsrNeeded{})));
      held_.push_back(waiting);
      return true;
    }
    // If this fails, so does the call.
    if (changes_it && !is_folder && belongs_to_host(place->path, own_id_))
      std::ignore = replace_with_copy(place->path);
  }
  return false;
}

std::vector<WaitingCall> UsrWatch::release() {
  mirror_ = Mirror::whole;
  return std::exchange(held_, {});
}

}  // namespace carrel::guest

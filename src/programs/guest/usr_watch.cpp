#include "programs/guest/usr_watch.h"

#include <fcntl.h>

#include <sys/syscall.h>
#include "lib/base/files.h"
#include "model/plan/machine.h"
#include "programs/guest/foreign_files.h"
#include "programs/guest/set_id.h"
#include "protocol/codec.h"
#include "protocol/notes.h"

namespace carrel::guest {

bool UsrWatch::belongs_to_host(const std::string& path) const {
  return is_foreign(path, own_) &&
         is_on_own_mount(open_path(path, O_PATH | O_NOFOLLOW).value_or(Fd()));
}

bool UsrWatch::hold(const WaitingCall& waiting) {
  // A working directory never gets its mirror, so the mirror has to come first.
  static constexpr PathCall kEnter{SYS_chdir, {-1, 0, Act::change, true}};
  const PathCall* call = waiting.number() == SYS_chdir ? &kEnter : find_path_call(waiting.number());
  const auto first = call != nullptr ? first_argument(waiting, *call) : std::nullopt;
  if (!first || first->act == Act::read) return false;
  static const std::array zones{Zone{"/usr", Access::read_only}};
  for (const PathArgument& argument : {*first, call->second}) {
    const auto place = argument.path >= 0 ? place_of(waiting, argument, zones) : std::nullopt;
    if (!place || !is_within(place->path, "/usr") ||
        (call == &kEnter && place->holds != Place::Holds::folder))
      continue;
    const bool changes_it = place->exists() && changes_the_file_itself(argument.act);
    const bool is_folder = place->holds == Place::Holds::folder;
    if (answers_ < wire::UsrNeeded::kMostTimes &&
        belongs_to_host(changes_it && is_folder ? place->path : parent_of(place->path))) {
      if (held_.empty()) session_.note(wire::encode(wire::GuestNote(wire::UsrNeeded{})));
      held_.push_back(waiting);
      return true;
    }
    // If this fails, so does the call.
    if (changes_it && !is_folder && belongs_to_host(place->path))
      std::ignore = replace_with_copy(place->path);
  }
  return false;
}

std::vector<WaitingCall> UsrWatch::release() {
  ++answers_;
  notice_new_usr();
  return std::exchange(held_, {});
}

}  // namespace carrel::guest

#include "programs/guest/folder_watch.h"
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <array>
#include <map>
#include <set>
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/machine.h"
#include "programs/guest/file_facts.h"

namespace carrel::guest {
namespace {

using What = wire::FileChange::What;

// Reports changes in a folder on standard output, using inotify, until standard input closes.
class FolderWatch {
 public:
  FolderWatch(const wire::WatchFolder& call, Fd queue) : call_(call), queue_(std::move(queue)) {}

  Result<> run() {
    CARREL_CHECK(add("", false));
    tell(What::watching, "");
    for (;;) {
      if (const int error = write_fully(STDOUT_FILENO, std::exchange(unsent_, {})))
        return fail_errno("send", {}, error);
      std::array<pollfd, 2> waits{{{STDIN_FILENO, POLLIN, 0}, {queue_.get(), POLLIN, 0}}};
      if (::poll(waits.data(), waits.size(), -1) < 0 && errno != EINTR) return fail_errno("wait");
      if (waits[0].revents != 0) return {};
      const Result<> taken = take_events();
      if (!taken) write_fully(STDOUT_FILENO, unsent_);
      CARREL_CHECK(taken);
    }
  }

 private:
  struct Folder {
    // Relative to the watched folder.
    std::string path;
    // The known entries, used to distinguish a new file from a replaced one and to avoid reporting
    // a creation twice.
    std::set<std::string> names;
  };

  static std::string beneath(const std::string& folder, std::string_view name) {
    return concat(folder, folder.empty() ? "" : "/", name);
  }
  std::string whole(const std::string& path) const {
    return path.empty() ? call_.path : resolve_against(call_.path, path);
  }

  void tell(What what, const std::string& path) {
    wire::FileChange change{what, path};
    if (call_.with_facts && what != What::removed && what != What::moved_away) {
      if (auto facts = describer_.describe(whole(path))) change.facts = std::move(*facts);
    }
    unsent_ += wire::framed(change);
  }

  // Starts watching a folder. If `is_new`, its entries were created before the watch existed, and
  // are reported now.
  Result<> add(const std::string& path, bool is_new) {
    const int number = ::inotify_add_watch(
        queue_.get(), whole(path).c_str(),
        IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR | IN_EXCL_UNLINK |
            (path.empty() ? IN_DELETE_SELF | IN_MOVE_SELF : IN_DONT_FOLLOW));
    if (number < 0 && errno == ENOSPC) {
      return fail(Code::too_large, "there are more folders than the kernel will watch",
                  "watch fewer, or raise fs.inotify.max_user_watches on the server");
    }
    // The subfolder has already been removed, or is hidden.
    if (number < 0 && !path.empty() && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
      return {};
    if (number < 0) return fail_errno("watch", whole(path));
    Folder& folder = folders_[number];
    folder.path = path;
    for (const std::string& name :
         list_directory(whole(path)).value_or(std::vector<std::string>())) {
      const std::string inner = beneath(path, name);
      struct stat status{};
      if (is_pending_name(name) || ::lstat(whole(inner).c_str(), &status) != 0 ||
          !folder.names.insert(name).second)
        continue;
      if (is_new) tell(What::created, inner);
      if (is_new && S_ISREG(status.st_mode) && status.st_size > 0) tell(What::written, inner);
      if (call_.recursive && S_ISDIR(status.st_mode)) CARREL_CHECK(add(inner, is_new));
    }
    return {};
  }

  void drop(const std::string& path) {
    std::erase_if(folders_, [&](const auto& each) {
      if (!is_within("/" + each.second.path, "/" + path)) return false;
      ::inotify_rm_watch(queue_.get(), each.first);
      return true;
    });
  }

  Result<> take(const inotify_event& event) {
    const auto is = [&](uint32_t bits) { return (event.mask & bits) != 0; };
    if (is(IN_Q_OVERFLOW)) {
      return fail(Code::io_error, "changes came faster than they were read, and some were missed",
                  "list the folder, and watch it again");
    }
    if (is(IN_DELETE_SELF | IN_MOVE_SELF)) {
      return fail(Code::not_found, concat("the watched folder ", quote(call_.path), " is gone"),
                  "watch it again when it is back");
    }
    if (is(IN_IGNORED)) folders_.erase(event.wd);
    const auto folder = folders_.find(event.wd);
    if (folder == folders_.end() || event.len == 0) return {};
    const std::string name = event.name;
    // A file call writes under a temporary name and then renames the file. That is reported as a
    // write.
    if (is_pending_name(name)) {
      if (is(IN_MOVED_FROM)) written_moves_.insert(event.cookie);
      return {};
    }
    const std::string path = beneath(folder->second.path, name);
    if (is(IN_MODIFY)) tell(What::written, path);
    if (is(IN_ATTRIB)) tell(What::attributes, path);
    if (is(IN_DELETE | IN_MOVED_FROM)) {
      folder->second.names.erase(name);
      tell(is(IN_DELETE) ? What::removed : What::moved_away, path);
      if (is(IN_MOVED_FROM) && is(IN_ISDIR)) drop(path);
    }
    if (!is(IN_CREATE | IN_MOVED_TO)) return {};
    const bool is_new = folder->second.names.insert(name).second;
    const bool was_written = is(IN_MOVED_TO) && written_moves_.erase(event.cookie) > 0;
    if (is_new || (is(IN_MOVED_TO) && !was_written)) tell(What::created, path);
    // E2B's daemon sets a new file's owner before it writes, and its clients count on that event.
    if (was_written && is_new) tell(What::attributes, path);
    if (was_written) tell(What::written, path);
    return call_.recursive && is(IN_ISDIR) ? add(path, is(IN_CREATE)) : Result<>();
  }

  Result<> take_events() {
    alignas(inotify_event) std::array<char, 65536> buffer;
    const ssize_t count = ::read(queue_.get(), buffer.data(), buffer.size());
    for (ssize_t offset = 0; offset < count;) {
      const auto* event = reinterpret_cast<const inotify_event*>(buffer.data() + offset);
      CARREL_CHECK(take(*event));
      offset += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
    }
    return {};
  }

  const wire::WatchFolder& call_;
  Fd queue_;
  FileDescriber describer_;
  std::map<int, Folder> folders_;
  std::set<uint32_t> written_moves_;
  std::string unsent_;
};

}  // namespace

Result<> watch_folder(const wire::WatchFolder& call) {
  Fd queue(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  if (queue) return FolderWatch(call, std::move(queue)).run();
  if (errno != EMFILE) return fail_errno("watch", call.path);
  return fail(Code::at_capacity, "the kernel allows no more watchers",
              "stop some, or raise fs.inotify.max_user_instances on the server");
}

}  // namespace carrel::guest

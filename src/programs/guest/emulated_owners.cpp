#include "programs/guest/emulated_owners.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/guest/emulated_ids.h"
#include "programs/guest/path_walk.h"
#include "programs/guest/set_id.h"

namespace carrel::guest {
namespace {

struct OwnerCall {
  long number = 0;
  bool is_chown = false;
  // Indexes of its arguments, or -1. `value` is the buffer of a stat, or the uid of a chown.
  int folder = -1;
  int path = -1;
  int value = -1;
  int flags = -1;
  bool follows = true;
};

constexpr auto kOwnerCalls = std::to_array<OwnerCall>({
    {SYS_newfstatat, false, 0, 1, 2, 3},
    {SYS_statx, false, 0, 1, 4, 2},
    {SYS_fstat, false, 0, -1, 1},
    {SYS_fchownat, true, 0, 1, 2, 4},
    {SYS_fchown, true, 0, -1, 1},
#ifdef SYS_stat
    {SYS_stat, false, -1, 0, 1},
    {SYS_lstat, false, -1, 0, 1, -1, false},
    {SYS_chown, true, -1, 0, 1},
    {SYS_lchown, true, -1, 0, 1, -1, false},
#endif
});

// The file that a call names, as the guest can reach it.
struct Subject {
  // A link in /proc to the caller's root, working directory or descriptor.
  std::string start;
  // Empty if `start` is the file itself.
  std::string path;
  bool follows = true;

  // On failure, errno is set. The guest's own /proc/self must not stand in for the caller's.
  Fd open() const {
    Fd from(::open(start.c_str(), O_PATH | O_CLOEXEC));
    if (!from || path.empty()) return from;
    return open_resolved(from.get(), path, O_PATH | (follows ? 0 : O_NOFOLLOW),
                         RESOLVE_NO_MAGICLINKS | (path.starts_with('/') ? RESOLVE_IN_ROOT : 0));
  }
  // If there is no such file, errno is ENOENT afterwards.
  std::optional<Owner> record() const {
    errno = 0;
    return path.empty() ? recorded_owner(start) : recorded_owner(concat(start, "/", path), follows);
  }
};

std::optional<Subject> subject_of(const WaitingCall& waiting, const OwnerCall& call) {
  const uint64_t flags = call.flags >= 0 ? waiting.argument(call.flags) : 0;
  Subject subject{.follows = call.follows && (flags & AT_SYMLINK_NOFOLLOW) == 0};
  if (call.path >= 0) subject.path = waiting.read_path(call.path).value_or("");
  if (call.path >= 0 && subject.path.empty() && (flags & AT_EMPTY_PATH) == 0) return std::nullopt;
  const int folder = call.folder >= 0 ? static_cast<int>(waiting.argument(call.folder)) : AT_FDCWD;
  subject.start = concat("/proc/", waiting.thread(),
                         subject.path.starts_with('/') ? "/root"
                         : folder == AT_FDCWD          ? "/cwd"
                                                       : concat("/fd/", folder));
  return subject;
}

// A file that can have no record seems to be the asker's own.
Owner owner_of(const Fd& file, Owner caller, Owner user) {
  errno = 0;
  if (const std::optional<Owner> record = recorded_owner(path_of(file.get()))) return *record;
  const bool takes_records = errno == ENODATA;
  struct stat status{};
  if (caller == Owner() || ::fstat(file.get(), &status) != 0) return caller;
  // What is not the sandbox's own is the host's, and there mostly root's.
  if (status.st_uid != ::getuid()) return {};
  const bool would_have_one = takes_records && caller.uid != user.uid && is_on_own_mount(file) &&
                              (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) &&
                              status.st_nlink > 0;
  return would_have_one ? Owner() : caller;
}

bool answer_chown(const WaitingCall& waiting, const OwnerCall& call, const Subject& subject,
                  Owner user) {
  const Fd file = subject.open();
  // ELOOP comes from a path such as /dev/stdout, and EACCES from a process that is not dumpable.
  if (!file) {
    waiting.finish(errno == ELOOP || errno == EACCES ? 0 : errno);
    return true;
  }
  struct statfs mount{};
  if (::fstatfs(file.get(), &mount) != 0 || (mount.f_flags & ST_RDONLY) != 0) return false;
  const Owner caller = effective_ids(waiting.thread());
  const Owner before = owner_of(file, caller, user);
  Owner owner = before;
  const auto uid = static_cast<uint32_t>(waiting.argument(call.value));
  const auto gid = static_cast<uint32_t>(waiting.argument(call.value + 1));
  if (uid != UINT32_MAX) owner.uid = uid;
  if (gid != UINT32_MAX) owner.gid = gid;
  if (caller == Owner() && owner == before) {
    waiting.finish(0);
    return true;
  }
  // The user's own files get no attribute of Carrel's.
  waiting.finish(caller.uid != 0 && owner.uid != caller.uid ? EPERM
                 : is_on_own_mount(file) ? record_owner(path_of(file.get()), owner)
                                         : 0);
  return true;
}

// Returns false if the kernel's own answer is right.
bool answer_stat(const WaitingCall& waiting, const OwnerCall& call, const Subject& subject,
                 Owner user) {
  const std::optional<Owner> record = subject.record();
  if (!record && errno == ENOENT) return false;
  const Owner caller = effective_ids(waiting.thread());
  if (caller == Owner() && record.value_or(caller) == caller) return false;
  const Fd file = subject.open();
  struct stat status{};
  struct statfs mount{};
  if (!file || ::fstat(file.get(), &status) != 0 || ::fstatfs(file.get(), &mount) != 0 ||
      mount.f_type == PROC_SUPER_MAGIC)
    return false;
  const Owner owner = owner_of(file, caller, user);
  if (call.number != SYS_statx) {
    status.st_uid = owner.uid;
    status.st_gid = owner.gid;
    return waiting.write_to(call.value, status) && waiting.finish(0);
  }
  struct statx extended{};
  if (::statx(file.get(), "", AT_EMPTY_PATH, static_cast<unsigned>(waiting.argument(3)),
              &extended) != 0)
    return false;
  extended.stx_uid = owner.uid;
  extended.stx_gid = owner.gid;
  return waiting.write_to(call.value, extended) && waiting.finish(0);
}

}  // namespace

std::vector<long> owner_calls() {
  std::vector<long> numbers(kOwnerCalls.size());
  std::ranges::transform(kOwnerCalls, numbers.begin(), &OwnerCall::number);
  return numbers;
}

bool answer_owner_call(const WaitingCall& waiting, Owner user) {
  const auto* call = std::ranges::find(kOwnerCalls, waiting.number(), &OwnerCall::number);
  if (call == kOwnerCalls.end()) return false;
  const std::optional<Subject> subject = subject_of(waiting, *call);
  if (subject && call->is_chown) return answer_chown(waiting, *call, *subject, user);
  if (!subject || !answer_stat(waiting, *call, *subject, user)) waiting.let_through();
  return true;
}

void NewFiles::notice(const WaitingCall& waiting) {
  record();
  // The thread's call before this one is over, and has failed if its file is not there.
  by_thread_.erase(waiting.thread());
  const PathCall* call = find_path_call(waiting.number());
  const auto argument = call != nullptr ? first_argument(waiting, *call) : std::nullopt;
  if (!argument || (argument->act != Act::create && argument->act != Act::make_folder &&
                    argument->act != Act::write_or_create && argument->act != Act::read_or_create))
    return;
  Owner owner = effective_ids(waiting.thread());
  const auto place =
      owner != Owner() || records_root_ ? place_of(waiting, *argument, {}) : std::nullopt;
  if (!place || place->exists()) return;
  Result<Fd> folder = open_path(parent_of(place->path), O_PATH | O_DIRECTORY);
  struct stat status{};
  if (!folder || !is_on_own_mount(*folder) || ::fstat(folder->get(), &status) != 0) return;
  if ((status.st_mode & S_ISGID) != 0)
    owner.gid = recorded_owner(path_of(folder->get())).value_or(Owner()).gid;
  by_thread_[waiting.thread()] = {std::move(*folder), name_of(place->path), owner};
}

void NewFiles::record() {
  std::erase_if(by_thread_, [](const auto& each) {
    const auto& [thread, expected] = each;
    const bool has_ended = ::kill(thread, 0) != 0;
    const Result<Fd> file = open_at(expected.folder.get(), expected.name, O_PATH | O_NOFOLLOW);
    if (file) record_owner(path_of(file->get()), expected.owner, true, true);
    return file || has_ended;
  });
}

}  // namespace carrel::guest

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "model/plan/machine.h"
#include "programs/content/calls.h"
#include "programs/content/changes/group_helper.h"
#include "programs/content/docker_login.h"
#include "programs/content/file_view.h"
#include "programs/content/privileges.h"
#include "protocol/codec.h"

namespace carrel::content {
namespace {

// In a user namespace of its own, an ordinary user can read and write its own files whatever their
// modes, as root of a sandbox can.
Result<> gain_power_over_own_files(const HostIds& ids) {
  if (ids.whole_range) return {};
  if (::unshare(CLONE_NEWUSER) != 0) {
    return fail(Code::provider_unavailable, fail_errno("make a user namespace").error().message,
                "run `carrel doctor` for the cause and the fix");
  }
  CARREL_CHECK(write_setting("/proc/self/setgroups", "deny"));
  CARREL_CHECK(write_setting("/proc/self/uid_map", concat(ids.uid, " ", ids.uid, " 1")));
  return write_setting("/proc/self/gid_map", concat(ids.gid, " ", ids.gid, " 1"));
}

template <class Call, class... Kinds>
constexpr bool kIsOneOf = (std::is_same_v<Call, Kinds> || ...);

// What comes from an image, a store or a sandbox may be made to attack the libraries that parse it,
// so each call first gives up what it does not need.
template <class Call>
Result<> confine_for(const Call& call) {
  using namespace wire;
  if constexpr (kIsOneOf<Call, SurveyGit, MeasureFolders, CopyNpmIndex>) {
    CARREL_CHECK(see_host_read_only({}));
  } else if constexpr (kIsOneOf<Call, PutObject, DeleteObject, DrawScreen>) {
    CARREL_CHECK(see_only(OwnFolder::unseen));
  } else if constexpr (kIsOneOf<Call, PullImage, ImportImage, AddBundle, CheckBundle, PackBundle,
                                UnpackContext, CopyFiles, FinishImage, ExportImage>) {
    CARREL_CHECK(see_only(OwnFolder::without_disks));
  } else if constexpr (!kIsOneOf<Call, WriteBackup>) {
    CARREL_CHECK(see_only(OwnFolder::whole));
  }
  bool downloads = kIsOneOf<Call, PullImage>;
  if constexpr (requires { call.url; }) downloads = !call.url.empty();
  if constexpr (requires { call.packages; }) downloads = downloads || !call.packages.empty();
  return drop_privileges(downloads ? Reach::files_and_internet : Reach::files);
}

// This one confines itself, because what it may write depends on its overlays.
Result<> confine_for(const wire::ChangesCall& /*call*/) { return {}; }

Result<wire::ContentReport> serve() {
  CARREL_TRY(const std::string encoded, read_to_end(wire::kContentRequest, SIZE_MAX));
  CARREL_TRY(const auto request, wire::decode<wire::ContentRequest>(encoded));
  if (::fchdir(wire::kContentWorkingFolder) != 0) return fail_errno("enter the state folder");
  if (const auto* call = std::get_if<wire::ChangesCall>(&request.call);
      call != nullptr && call->action == wire::ChangesCall::Action::apply &&
      !request.ids.whole_range)
    CARREL_CHECK(changes::start_group_helper());
  CARREL_CHECK(gain_power_over_own_files(request.ids));
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::umask(0);
  // A volume is named by the daemon's descriptor, which is out of reach once this process is
  // confined.
  Fd volume;
  if (request.draft.starts_with("/proc/")) {
    CARREL_TRY(volume, open_path(request.draft, O_PATH | O_DIRECTORY));
  }
  Work work(request.ids, volume ? path_of(volume.get(), ".") : request.draft);
  return std::visit(
      [&](const auto& call) -> Result<wire::ContentReport> {
        CARREL_CHECK(confine_for(call));
        return perform(work, call);
      },
      request.call);
}

// Waits for the child that fills `folder`. If the CLI goes first, as on Ctrl-C, deletes the folder.
[[noreturn]] void clean_up_if_abandoned(pid_t child, const std::string& folder) {
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, child, 0)));
  std::array<pollfd, 2> ends{{{STDOUT_FILENO, 0, 0}, {process.get(), POLLIN, 0}}};
  const bool is_abandoned =
      process && ::poll(ends.data(), ends.size(), -1) > 0 && ends[0].revents != 0;
  if (is_abandoned) ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  if (is_abandoned) std::ignore = remove_tree(folder);
  ::_exit(0);
}

Result<wire::Answered> unpack_as_owner(const std::string& file, const std::string& folder) {
  CARREL_TRY(const HostIds ids, own_host_ids());
  CARREL_CHECK(gain_power_over_own_files(ids));
  ::umask(0);
  // An interrupted restore may still be cleaning up.
  CARREL_TRY(const Fd lock, open_path(parent_of(folder), O_RDONLY | O_DIRECTORY));
  if (::flock(lock.get(), LOCK_EX) != 0) return fail_errno("lock", parent_of(folder));
  if (const pid_t child = ::fork(); child > 0) clean_up_if_abandoned(child, folder);
  CARREL_CHECK(drop_privileges(Reach::files));
  return unpack_backup(ids, file, folder);
}

template <class Answer, class Outcome>
int print_answer(const Outcome& outcome) {
  return write_fully(STDOUT_FILENO, wire::encode(outcome ? Answer(*outcome) : outcome.error())) == 0
             ? 0
             : 1;
}

int run(const std::vector<std::string>& words) {
  if (words.size() == 2 && words[0] == wire::kFindLogin)
    return print_answer<wire::FoundLogin>(find_login(words[1]));
  if (words.size() == 3 && (words[0] == wire::kSign || words[0] == wire::kSignWithOwnKey))
    return print_answer<wire::Signed>(
        sign_with(words[1], words[0] == wire::kSignWithOwnKey, words[2]));
  if (words.size() == 3 && words[0] == wire::kUnpackBackup)
    return print_answer<std::variant<wire::Answered, Error>>(unpack_as_owner(words[1], words[2]));
  if (words.size() != 1 || words[0] != kVersion) {
    write_fully(STDERR_FILENO,
                concat("carrel-content ", kVersion,
                       " is started by a daemon of the same version. Use `carrel image`.\n"));
    return 2;
  }
  const Result<wire::ContentReport> outcome = serve();
  report(outcome ? *outcome : outcome.error());
  return 0;
}

}  // namespace
}  // namespace carrel::content

int main(int argc, char** argv) try {
  return carrel::content::run({argv + 1, argv + argc});
} catch (const std::exception& exception) {
  carrel::write_fully(STDERR_FILENO, carrel::concat("carrel-content: ", exception.what(), "\n"));
  return 1;
}

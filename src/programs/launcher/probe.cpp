#include "programs/launcher/probe.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/plan/diagnosis.h"
#include "model/plan/layout.h"
#include "programs/launcher/steps.h"

namespace carrel::launcher {
namespace {

// Performs the steps in a new user namespace. Returns what went wrong, or an empty string on
// success.
std::string attempt(const std::vector<Step>& steps, const Filter& filter) {
  auto report = make_pipe();
  auto go = make_pipe();
  if (!report || !go) return (report ? go : report).error().message;
  const pid_t pid = fork_with(CLONE_NEWUSER | CLONE_NEWPID);
  if (pid < 0) return fail_errno("make a user namespace and a PID namespace").error().message;
  if (pid == 0) {
    go->write.reset();
    [[maybe_unused]] const auto waited = read_to_end(go->read.get(), 0);
    const Result<> done = perform_all(steps, filter);
    if (!done) write_fully(report->write.get(), done.error().message);
    ::_exit(0);
  }
  const Result<> mapped =
      write_id_maps(pid, concat("1 ", ::geteuid(), " 1"), concat("1 ", ::getegid(), " 1"), true);
  go->write.reset();
  report->write.reset();
  std::string problem = read_to_end(report->read.get(), 4096).value_or("");
  int status = 0;
  ::waitpid(pid, &status, 0);
  if (!mapped) return mapped.error().message;
  if (WIFSIGNALED(status))
    return concat("the attempt was ended by ", signal_name(WTERMSIG(status)));
  return problem;
}

std::string attempt_overlay(const Filter& filter) {
  const std::string folder = concat(layout::kScratch, "/", random_id());
  std::string problem =
      attempt({step::Unshare{CLONE_NEWNS}, step::MakeFolder{folder, 0700},
               step::MakeFolder{folder + "/lower", 0700}, step::MakeFolder{folder + "/upper", 0700},
               step::MakeFolder{folder + "/work", 0700},
               step::Mount{"overlay", std::string(layout::kNewRoot), 0,
                           concat("lowerdir=", folder, "/lower,upperdir=", folder,
                                  "/upper,workdir=", folder, "/work,userxattr,volatile")}},
              filter);
  // Without user extended attributes the overlay still mounts, but some folders then cannot be
  // removed or recreated.
  if (problem.empty() && ::setxattr(folder.c_str(), "user.carrel", "", 0, 0) != 0) {
    problem = fail_errno("store an extended attribute").error().message;
  }
  [[maybe_unused]] const Result<> removed = remove_tree(folder);
  return problem;
}

// A filter cannot be taken off again, so a child tries it.
std::string attempt_listener() {
  const pid_t pid = fork_with(0);
  if (pid < 0) return fail_errno("start a process").error().message;
  if (pid == 0) {
    sock_filter allow{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW};
    const sock_fprog program{1, &allow};
    ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    const long listener =
        ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    ::_exit(listener < 0 ? errno : 0);
  }
  int status = 0;
  ::waitpid(pid, &status, 0);
  if (status == 0) return "";
  return fail_errno("watch system calls", {}, WEXITSTATUS(status)).error().message;
}

}  // namespace

std::vector<wire::Feature> probe_features(const Filter& filter) {
  const std::string root(layout::kNewRoot);
  const step::Unshare mounts{CLONE_NEWNS};
  std::vector<wire::Feature> features;
  const auto add = [&](std::string_view name, std::string problem) {
    features.push_back({std::string(name), std::move(problem)});
  };
  // AppArmor can allow the user namespace but strip its capabilities, so the probe must use a
  // capability.
  add(feature::kUserNamespaces, attempt({step::Unshare{CLONE_NEWUTS}}, filter));
  if (!features.back().problem.empty()) return features;
  add(feature::kOtherNamespaces,
      attempt({step::Unshare{CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWCGROUP},
               step::RaiseLoopback{}},
              filter));
  add(feature::kMounts, attempt({mounts, step::Mount{"tmpfs", root, 0, ""},
                                 step::Bind{root, root, true}, step::EnterRoot{root}},
                                filter));
  add(feature::kProc,
      attempt({mounts, step::Mount{"proc", root, MS_NOSUID | MS_NODEV | MS_NOEXEC, ""}}, filter));
  add(feature::kOverlay, attempt_overlay(filter));
  add(feature::kSeccomp, attempt({step::Confine{}}, filter));
  add(feature::kSeccompListener, attempt_listener());
  return features;
}

}  // namespace carrel::launcher

#pragma once

#include "model/changes/change.h"
#include "model/policy/mounts.h"

// The calls for carrel-content that concern overlays. Each writes its encoded answer to its input,
// which is a file, because a patch can be of any size.
namespace carrel::wire {

// Answered with a ChangeReport.
struct ChangesCall {
  enum class Action : uint8_t {
    list,
    count_lines,
    // Exact, for `git apply`.
    patch,
    // For people and models: control characters are escaped, and binary files are only named.
    readable_patch,
    // Fails as `apply` would, and writes nothing.
    try_apply,
    apply,
    make_branch,
    try_discard,
    discard,
    checkpoint,
    try_undo,
    undo,
    // Saves the worktrees in /tmp from being emptied with it, once the sandbox has ended.
    keep_worktrees,
    // Finishes or takes back an `apply` that was cut short.
    recover,
    // Renews the copies of git's index in which hidden files are masked, and the stale copies of
    // unchanged files. The sandbox is frozen.
    renew_copies,
    // Carries vetted writes over to the host's git folders, while the sandbox is frozen.
    carry,
    // The same, once the sandbox has ended.
    carry_last,
    last = carry_last,
  };
  Action action = Action::list;
  // Each is from the top of a mount, or absolute in the sandbox. None means all.
  std::vector<std::string> paths;
  std::string branch;
  // In a conflict, the sandbox's version wins.
  bool force = false;
  // Paths in the sandbox that it may not read. They are never listed or applied.
  std::vector<std::string> hidden;
  // The host's path of the environment's file, which counts as sensitive.
  std::string environment_file;
  std::string conversation;
  // A readable patch only names a file that is larger than this.
  uint64_t largest_compared = UINT64_MAX;
  // The backend fills in these two: the folder that holds the overlays, and the disk's name.
  std::string overlays;
  std::string disk;
  // For keep_worktrees on a copy of a running disk, which lacks /tmp: that disk's folder.
  std::string copied_from;
  CARREL_FIELDS(action, paths, branch, force, hidden, environment_file, conversation,
                largest_compared, overlays, disk, copied_from)

  bool is_carry() const { return action == Action::carry || action == Action::carry_last; }
  bool drops_changes() const {
    return action == Action::apply || action == Action::discard || action == Action::undo;
  }
};

struct ChangeReport {
  // Those that were listed, applied or discarded.
  std::vector<Change> changes;
  // Those that an apply left, because they are ignored or sensitive and were not named.
  std::vector<Change> left;
  std::string patch;
  // The tip of a branch that was made.
  std::string commit;
  // The sandbox has changes, or commits, that the host does not have.
  bool has_unapplied_files = false;
  bool has_unapplied_commits = false;
  // The remarks name further work that the host lacks, such as a tag or a worktree's files.
  bool has_other_work = false;
  std::vector<std::string> remarks;
  // A carry has left a git folder alone, because git was at work in it.
  bool is_deferred = false;
  CARREL_FIELDS(changes, left, patch, commit, has_unapplied_files, has_unapplied_commits,
                has_other_work, remarks, is_deferred)

  bool has_unapplied_work() const {
    return has_unapplied_files || has_unapplied_commits || has_other_work;
  }
};

// Answered with a GitSurvey. The mount's source has its symbolic links resolved.
struct SurveyGit {
  HostMount mount;
  CARREL_FIELDS(mount)
};

struct FolderSize {
  // From the local provider's folder.
  std::string path;
  uint64_t bytes = 0;
  CARREL_FIELDS(path, bytes)
};

// The report that the answer has been written.
struct Answered {
  CARREL_FIELDS()
};

}  // namespace carrel::wire

#pragma once

#include "overlays/git_files.h"
#include "programs/content/git/carry.h"

namespace carrel::git {

// One git folder within an overlay, as the sandbox has it and as the host has it. Paths start at
// that git folder.
class GitFolder {
 public:
  GitFolder(Carry& carry, std::string folder) : carry_(carry), folder_(std::move(folder)) {}

  Carry& carry() const { return carry_; }
  overlays::Overlay& overlay() const { return carry_.overlay; }
  std::string in_overlay(std::string_view path) const {
    return overlays::child_path(folder_, path);
  }
  std::string on_host(std::string_view path) const {
    return overlays::child_path(overlay().mount().source, in_overlay(path));
  }

  std::optional<std::string> read_ours(const std::string& path) const;
  std::optional<std::string> read_theirs(const std::string& path) const;
  // What the host had when the sandbox first wrote the file. If that is not known, the text is one
  // that matches nothing.
  std::optional<std::string> read_base(const std::string& path) const;
  // Whether the host may have replaced the file since the sandbox began its present writes.
  bool is_new_on_host(const std::string& path) const;
  bool is_written(const std::string& path) const;
  // The files at or beneath `path` that the sandbox has written or deleted.
  std::vector<std::string> written(const std::string& path) const;

  // Replaces or deletes a file of the host's, under git's own lock. Returns false, and changes
  // nothing, if `expected` is set and says that the file's content has moved on.
  Result<bool> write(const std::string& path, const std::optional<std::string>& content,
                     const std::function<bool()>& expected = nullptr) const;
  // Lets the sandbox see the host's file again.
  Result<> drop(const std::string& path) const;
  // Deletes a folder of the host's, with all that it holds, and drops it.
  Result<> remove_folder(const std::string& path) const;
  void remark(std::string text) const { carry_.remarks.push_back(std::move(text)); }

 private:
  Carry& carry_;
  std::string folder_;
};

// Each is in the file of its name. carry_refs() returns the refs that it could not move.
// `in_use` holds the branches that are checked out where the sandbox cannot see it.
Result<std::vector<std::string>> carry_refs(const GitFolder& folder, git_repository* repository,
                                            std::span<const std::string> in_use);
Result<> carry_config(const GitFolder& folder);
// Carries the state of a rebase or a cherry-pick, without anything in it that runs a command. `own`
// is the work tree's folder within the git folder.
Result<> carry_sequence(const GitFolder& folder, const std::string& own);
// `work_tree` is empty for a bare repository.
Result<> carry_index(const GitFolder& folder, const std::string& path,
                     const std::string& work_tree);
// Parses a sandbox's configuration file, without following its includes.
Result<std::vector<Setting>> parse_config(const Carry& carry, std::string text);

}  // namespace carrel::git

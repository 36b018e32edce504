#pragma once

#include "programs/content/changes/commits.h"
#include "programs/content/work.h"

// The actions of a wire::ChangesCall on a disk's review mounts.
namespace carrel::changes {

using Action = wire::ChangesCall::Action;

// Files in an overlay's folder: the hash of the changes that have been put on a branch, with that
// branch's commit; and the commit whose files have been applied.
inline constexpr std::string_view kBranchedMark = "branched";
inline constexpr std::string_view kAppliedMark = "applied";

// A disk's review mounts with their differences, and the report that an action fills in.
struct Review {
  const content::Work& work;
  const wire::ChangesCall& call;
  std::string journal;
  std::vector<MountChanges> mounts;
  // The overlays of git folders that lie outside their sources.
  std::vector<overlays::Overlay> outside;
  Selection selection;
  wire::ChangeReport report;
};

// Opens the overlays in `folder`, except those of toolchains and those whose source is gone.
std::vector<overlays::Overlay> open_overlays(const std::string& folder);

// Call this before privileges are dropped, since it may mount a folder for run_review().
Result<> prepare_scratch();

// Finds the differences, selects those that the call names, and performs one of the actions below.
using ReviewAction = Result<>(Review& review);
Result<wire::ChangeReport> run_review(const content::Work& work, const wire::ChangesCall& call,
                                      const std::string& journal, ReviewAction* action);

Result<> list_selection(Review& review);
Result<> apply_selection(Review& review);
Result<> make_branches(Review& review);
Result<> discard_selection(Review& review);
// Discards every change, without needing to read any.
Result<wire::ChangeReport> discard_all(const content::Work& work, const wire::ChangesCall& call);

// Empty if only ignored files have changed.
std::string hash_of_changes(const MountChanges& mount);
std::vector<std::string> paths_of(std::span<const Change> changes, const MountChanges& mount);

}  // namespace carrel::changes

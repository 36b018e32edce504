#pragma once

#include <span>

#include "overlays/overlay.h"

// What `apply --branch` has made of a review mount. Once the host has merged such a branch, the
// files as the sandbox had them then take the place of their bases.
namespace carrel::overlays {

struct BranchRecord {
  struct File {
    // The content_name() of its base. The record does not hold for any other.
    std::string base;
    // The name in contents/ of the sandbox's version, or kDeletedFile.
    std::string content;
  };
  std::string tip;
  uint64_t made_s = 0;
  std::map<std::string, File> files;
};

inline constexpr std::string_view kBranchedPrefix = "branched-";
inline constexpr std::string_view kDeletedFile = "-";

// The newest comes first.
std::vector<BranchRecord> read_branch_records(const Overlay& overlay);
// `paths` are those at which the branch has the sandbox's changes.
Result<> add_branch_record(const Overlay& overlay, std::string tip,
                           std::span<const std::string> paths);
// For changes that have been applied or discarded.
Result<> forget_branched_files(const Overlay& overlay, std::span<const std::string> paths);

}  // namespace carrel::overlays

#pragma once

#include <array>
#include <string_view>

// The folders of the local provider.
namespace carrel::layout {

inline constexpr std::string_view kDisks = "disks";
// The names of disks that no conversation has: the result of an environment's set-up, and a copy of
// one for a throwaway sandbox.
inline constexpr std::string_view kSetupPrefix = "setup-";
inline constexpr std::string_view kTemporaryPrefix = "temporary-";
inline constexpr std::string_view kScratch = "scratch";
inline constexpr std::string_view kImages = "images";
inline constexpr std::string_view kLayers = "layers";
inline constexpr std::string_view kBundles = "bundles";
// The layers that disks share with their snapshots and forks.
inline constexpr std::string_view kSealed = "sealed";
// For each disk: what its sandbox has written to the git folders of rw mounts.
inline constexpr std::string_view kGit = "git";
// For each disk: the journal of a `carrel apply` that has not finished.
inline constexpr std::string_view kApplying = "applying";
// The folders of Dockerfiles' cache mounts.
inline constexpr std::string_view kBuildCaches = "build-caches";
// Vetted copies of the settings of users' tools.
inline constexpr std::string_view kSettings = "settings";
inline constexpr std::string_view kShiftedUsr = "usr";
inline constexpr std::string_view kNewRoot = "root";
// Within a disk: the writable layers.
inline constexpr std::string_view kRootLayer = "root";
inline constexpr std::string_view kUsrLayer = "usr";
inline constexpr std::array kWritableLayers{kRootLayer, kUsrLayer};
// Within a disk: the changes in review mounts, and their copies from before each turn.
inline constexpr std::string_view kReview = "review";
inline constexpr std::string_view kUndo = "undo";
// Within a disk: the stacks of the last copy that was made of it while it ran.
inline constexpr std::string_view kLastCopy = "last-copy";
inline constexpr std::string_view kWorkSuffix = ".work";
// Suffixes of the files beside each image layer. The first file holds the layer's size. The second
// holds the boot id, and exists until the layer is safe from a power cut.
inline constexpr std::string_view kSizeSuffix = ".size";
inline constexpr std::string_view kUnsyncedSuffix = ".unsynced";
// Within a disk that has a size limit: the file that holds a file system with the writable layers.
inline constexpr std::string_view kVolume = "volume";
// The file in a set-up's disk that lists the host's files beneath its own.
inline constexpr std::string_view kCovered = "covered";
// The file in a disk that says whose it is.
inline constexpr std::string_view kOwner = "owner";
// Within the generated part of `host`.
inline constexpr std::string_view kImageRoot = "root";
inline constexpr std::string_view kImageGuest = "guest";
// The layer over the host's /usr; see usr_mirror.h.
inline constexpr std::string_view kImageUsr = "usr";
// The places to mount on under /sys.
inline constexpr std::string_view kImageSys = "sys";
// The least that a step of a build needs on top of its image.
inline constexpr std::string_view kImageBuild = "build";
// These folders of the root layer do not outlast a sandbox.
inline constexpr std::array<std::string_view, 2> kPassingFolders{"tmp", "run"};

}  // namespace carrel::layout

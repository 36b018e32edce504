#pragma once

#include "model/policy/overlay_mount.h"
#include "overlays/bases.h"
#include "overlays/layer_stack.h"
#include "overlays/merged_folder.h"

namespace carrel::overlays {

// A larger file is not merged, so its base is known only by its Entry.
inline constexpr size_t kLargestBase = size_t{16} << 20U;
// A file in an overlay's folder: the fingerprint at which its writes were last carried over.
inline constexpr std::string_view kCarriedMark = "carried";
// Further files there, from the last refresh at which nothing waited to be carried over: the host's
// index then, and an empty file whose mtime is that time.
inline constexpr std::string_view kSeenIndex = "seen-index";
inline constexpr std::string_view kCleanMark = "clean";

// Where git keeps the state of a rebase, of `git am` and of a cherry-pick.
inline constexpr auto kSequenceFolders =
    std::to_array<std::string_view>({"rebase-merge", "rebase-apply", "sequencer"});

// A file beside a disk's git overlays: its last sandbox ended, and all has been carried over.
inline constexpr std::string_view kSettledMark = "settled";

// The folder that holds one OverlayMount's writes, locked for as long as this object lasts:
//
//   mount       what is mounted where
//   upper/      the overlay's upper layer
//   upper.stack the sealed layers beneath it, if a review mount shares changes with a fork
//   bases       the Bases, and in contents/ the bytes of those that may have to be merged
//   refreshed   its mtime is when the sandbox was last shown the host's edits
class Overlay {
 public:
  // Makes the folder unless it exists. `uid` and `gid` are to own the upper layer.
  static Result<> create(const std::string& folder, const OverlayMount& mount, uid_t uid,
                         gid_t gid);
  // Fails if the source is gone.
  static Result<Overlay> open(const std::string& folder);
  // Reads what the overlay in `folder` is over, and locks nothing.
  static Result<OverlayMount> mount_in(const std::string& folder);
  static bool is_of_toolchain(const std::string& folder);
  // Whether the sandbox has written nothing, which can be told without the source.
  static bool is_untouched(const std::string& folder);

  const OverlayMount& mount() const { return mount_; }
  int folder() const { return folder_.get(); }
  int upper() const { return layers_.front().get(); }
  bool has_sealed_layers() const { return layers_.size() > 1; }
  Result<> reopen_layers();
  // A folder of what the sandbox has written, in the upper layer and the sealed ones together.
  MergedFolder written(const std::string& path) const;
  // The layer from which to read what the sandbox has written at `path`, or -1.
  int written_layer(const std::string& path) const;
  Entry look_written(const std::string& path) const { return look(written_layer(path), path); }
  int host() const { return host_.get(); }
  const Bases& bases() const { return bases_; }
  Base base_of(const std::string& path) const;

  // Gives each path that the sandbox has changed a Base, unless it has one.
  Result<> record_bases();
  // Forgets the bases at and beneath `path`, until they are recorded again.
  void forget_bases(const std::string& path, bool beneath_too);
  // For a file whose copy in the upper layer is known to equal the host's `entry`.
  void set_base(const std::string& path, const Entry& entry) { bases_[path] = {entry}; }
  // For a file that Carrel itself has moved away and back, which changed its ctime.
  void restamp(const std::string& path, const Entry& before);
  void unlist(const std::string& path);
  Result<> mark_refreshed(const timespec& when);

  // Opens the base's content: the host's file if that is unchanged, and otherwise the kept copy,
  // which for a link holds its target. Returns the folder and the path to read.
  std::optional<std::pair<int, std::string>> find_base(const std::string& path) const;
  // Returns the layer, or host(), that the sandbox sees at `path`, or -1 if it sees nothing.
  int layer_of(const std::string& path) const;
  // A small regular file, as the sandbox sees it.
  std::optional<std::string> read_merged(const std::string& path) const;
  // Changes whenever a file of the upper layer does, and when the host ends a rebase that the
  // sandbox began.
  std::string fingerprint() const;
  std::string read_mark(std::string_view name) const;
  // These two write and read the mtime of a file in the overlay's folder. A missing one has the
  // time zero.
  Result<> set_time(std::string_view name, const timespec& when) const;
  uint64_t time_of(std::string_view name) const;

 private:
  OverlayMount mount_;
  Fd folder_;
  // The upper layer first.
  std::vector<Fd> layers_;
  Fd host_;
  Bases bases_;
  Bases stored_bases_;
  uint64_t refreshed_ns_ = 0;
};

// The name in contents/ of an entry's kept copy.
std::string content_name(const Entry& entry);

}  // namespace carrel::overlays

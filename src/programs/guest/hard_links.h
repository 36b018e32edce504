#pragma once

#include <set>

#include "programs/guest/path_walk.h"

namespace carrel::guest {

// Without privileges, overlayfs goes on showing a lower file's inode number after a copy-up, but
// only under the name that was copied up. A new hard link shows another, so that `cp FILE LINK`
// would empty both. This has the kernel look such a file up anew before it is linked.
class HardLinks {
 public:
  // Call this before each rename, which can take such a file into a folder of the upper layer
  // alone.
  void note_rename(const WaitingCall& waiting, const PathCall& call);
  // Whether a rename may be one that `git clone --local` makes before it reads inode numbers.
  // prepare_clone() must then answer it, and takes the path that is renamed.
  bool is_start_of_clone(const WaitingCall& waiting, const PathArgument& renamed) const;
  void prepare_clone(const WaitingCall& waiting, const std::string& renamed);
  // Answers a call that links `source`, which lies in `zone` if that is not null.
  void allow(const WaitingCall& waiting, const Place& source, const PathArgument& to,
             const Zone* zone) const;

 private:
  void note_move(const std::string& path);

  // The numbers of the files that were renamed in folders with a lower layer.
  std::set<ino_t> moved_;
  // Set once `moved_` no longer covers all such files.
  bool is_any_moved_ = false;
  pid_t last_clone_ = 0;
};

}  // namespace carrel::guest

#pragma once

#include <map>

#include "programs/guest/path_walk.h"

namespace carrel::guest {

// Overlayfs copies a lower file up under one name only, and leaves its hard links behind. So before
// a program changes such a file, the guest copies it up and links its other names to the copy.
// Names outside the mount are never touched.
class LinkedFiles {
 public:
  // Copies up the file that the call is about to change, if it is linked, and then runs `answer`.
  void prepare(const WaitingCall& waiting, std::span<const Zone> zones,
               const std::function<void()>& answer);
  // Does nothing unless `path` is a lower file with several names. Returns 0 or an errno value.
  int copy_up(std::span<const Zone> zones, const std::string& path);
  // Call this before each command, which may see folders that the host has moved.
  void forget_names() { searches_.clear(); }

 private:
  struct Search {
    timespec began{};
    // From the top of the mount, for each inode number that was found more than once.
    std::multimap<ino_t, std::string> names;
  };

  const Search& search_for(const struct stat& file, const Zone& mount, const Fd& top);

  // By the mount's path.
  std::map<std::string, Search> searches_;
};

}  // namespace carrel::guest

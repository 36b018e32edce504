#pragma once

#include <sys/types.h>

#include "model/plan/machine.h"

namespace carrel::local {

// Builds a file tree whose owners and modes do not depend on the daemon's umask or group. Paths
// start at the tree's root, and missing parents are made.
class TreeBuilder {
 public:
  TreeBuilder(std::string root, HostIds ids) : root_(std::move(root)), ids_(ids) {}

  Result<> folder(std::string_view path, mode_t mode = 0755, uint32_t owner = 0) const;
  // Of two files or links at one path, the first stays.
  Result<> file(std::string_view path, std::string_view content, mode_t mode = 0644) const;
  Result<> link(std::string_view path, std::string_view target) const;
  // Copies `path` from the host, skipping anything that is not world-readable and any file that
  // contains a private key.
  Result<> share(const std::string& path) const;
  // Follows links as a sandbox would, whose /usr is the host's.
  bool has(const std::string& path) const;

 private:
  Result<> own(const std::string& full, uint32_t owner) const;

  std::string root_;
  HostIds ids_;
};

}  // namespace carrel::local

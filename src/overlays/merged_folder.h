#pragma once

#include <span>
#include <vector>

#include "overlays/entry.h"

namespace carrel::overlays {

// One folder of a stack of layers, read as if they were a single upper layer: whiteouts are
// entries, and the folder is opaque if it hides what lies beneath the whole stack.
class MergedFolder {
 public:
  MergedFolder() = default;
  // The top of a stack. The highest layer comes first.
  explicit MergedFolder(std::span<const Fd> layers);

  // False if the stack has no folder here.
  explicit operator bool() const { return !parts_.empty(); }
  bool is_opaque() const { return is_opaque_; }
  // The folder in the highest layer that has it, which decides its owner, mode and attributes.
  int highest() const { return parts_.empty() ? -1 : parts_.front().folder.get(); }

  // Sorted.
  Result<std::vector<std::string>> names() const;
  // The folder from which to read the entry `name`.
  int holder_of(const std::string& name) const;
  // The index in the stack of that folder's layer. Zero if there is no such entry.
  size_t layer_of(const std::string& name) const;
  Entry look(const std::string& name) const { return overlays::look(holder_of(name), name); }
  // `path` is relative, and may have several parts.
  MergedFolder enter(std::string_view path) const;

  // These two move this object into its folder `name`, and back out. A walk with them holds one
  // descriptor for each layer, at any depth.
  Result<> descend(const std::string& name);
  Result<> ascend();

 private:
  struct Part {
    size_t layer = 0;
    Fd folder;
    // Set in place of `folder` while a descent goes on in this layer.
    ino_t inode = 0;
  };
  struct Level {
    std::vector<Part> parts;
    bool is_opaque = false;
  };

  const Part* find(const std::string& name) const;
  MergedFolder child(const std::string& name) const;

  std::vector<Part> parts_;
  bool is_opaque_ = false;
  // The folders that descend() has left, outermost first.
  std::vector<Level> above_;
};

}  // namespace carrel::overlays

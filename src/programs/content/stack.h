#pragma once

#include <sys/stat.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/fd.h"
#include "lib/base/result.h"

namespace carrel::content {

// Opens a path in a tree that is not trusted. No link is followed, and the tree is never left.
Fd open_without_links(int root, const std::string& path, int flags);

// A stack of unpacked layers, in which paths are looked up as overlayfs will show them.
class Stack {
 public:
  struct Found {
    // Opened with O_PATH.
    Fd file;
    struct stat status{};
    bool in_top_layer = false;
  };

  void push(Fd layer) { layers_.push_back(std::move(layer)); }
  std::span<const Fd> layers() const { return layers_; }
  int top() const { return layers_.back().get(); }
  // Takes a relative path without "." or "..", and follows no link.
  std::optional<Found> find(std::string_view path) const;
  // Returns where a path leads, in the form that find() takes. Links resolve within the stack, and
  // the last parts need not exist. Returns nullopt for a loop.
  std::optional<std::string> resolve(std::string_view path) const;
  std::optional<Found> follow(std::string_view path) const;
  // The top-level names of all layers below the highest. A name may appear more than once.
  std::vector<std::string> names_below() const;

 private:
  // Lowest first.
  std::vector<Fd> layers_;
};

// The folders of stored layers.
std::vector<std::string> layer_folders(const std::vector<std::string>& layers);
// `folders` are lowest first.
Result<Stack> open_stack(const std::vector<std::string>& folders);

}  // namespace carrel::content

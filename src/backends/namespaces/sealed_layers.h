#pragma once

#include <functional>
#include <map>

#include "overlays/layer_stack.h"

namespace carrel::local {

// Counts the uses of each sealed layer, and has a layer deleted when the last one goes. The disks'
// own lists are the record, and the counts are made from them at each start.
class SealedLayers {
 public:
  using Discard = std::function<void(std::string tree)>;

  // `folder` is the local provider's.
  SealedLayers(std::string folder, Discard discard)
      : folder_(std::move(folder)), discard_(std::move(discard)) {}

  // Returns the layers that a disk and its checkpoints name, once for each use. Blocks.
  static Result<overlays::LayerNames> read_uses(const std::string& disk_folder);

  bool has_uses(const std::string& disk) const { return uses_.contains(disk); }
  void set_uses(const std::string& disk, overlays::LayerNames layers);
  // Deletes the layers that a crash has left without a use. Blocks.
  void sweep() const;

  // A copy may build on a layer that its source does not use, so between these two calls no layer
  // is deleted or handed out by reserve().
  void begin_copy() { ++copies_; }
  void end_copy();

  // Returns the layers that have their one use in this disk. No later copy builds on them.
  overlays::LayerNames reserve(const std::string& disk) const;

 private:
  void delete_unused();

  std::string folder_;
  Discard discard_;
  std::map<std::string, overlays::LayerNames> uses_;
  std::map<std::string, size_t> counts_;
  std::vector<std::string> maybe_unused_;
  size_t copies_ = 0;
};

}  // namespace carrel::local

#include "backends/namespaces/sealed_layers.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"

namespace carrel::local {

Result<overlays::LayerNames> SealedLayers::read_uses(const std::string& disk_folder) {
  CARREL_TRY(const Fd disk, open_path(disk_folder, O_PATH | O_DIRECTORY));
  std::vector<std::string> uppers = overlays::uppers_of(disk.get());
  for (const std::string& turn : names_in(path_of(disk.get(), layout::kUndo))) {
    const std::string checkpoint = concat(layout::kUndo, "/", turn);
    if (!parse_unsigned(turn)) continue;
    for (const std::string& mount : names_in(path_of(disk.get(), checkpoint)))
      uppers.push_back(concat(checkpoint, "/", mount, "/", overlays::kUpper));
  }
  overlays::LayerNames layers;
  for (const std::string& upper : uppers) {
    CARREL_TRY(const overlays::LayerNames stack, overlays::read_stack(disk.get(), upper));
    layers.insert(layers.end(), stack.begin(), stack.end());
  }
  return layers;
}

void SealedLayers::set_uses(const std::string& disk, overlays::LayerNames layers) {
  for (const std::string& layer : layers) ++counts_[layer];
  for (const std::string& layer : std::exchange(uses_[disk], std::move(layers))) {
    if (--counts_[layer] == 0) maybe_unused_.push_back(layer);
  }
  if (uses_[disk].empty()) uses_.erase(disk);
  delete_unused();
}

void SealedLayers::end_copy() {
  --copies_;
  delete_unused();
}

void SealedLayers::delete_unused() {
  if (copies_ > 0) return;
  for (const std::string& layer : std::exchange(maybe_unused_, {})) {
    if (counts_[layer] > 0) continue;
    counts_.erase(layer);
    // Without its listing, no copy builds on the layer while it is being deleted.
    ::unlink(resolve_against(folder_, overlays::listing_path(layer)).c_str());
    discard_(resolve_against(folder_, overlays::sealed_path(layer)));
  }
}

void SealedLayers::sweep() const {
  const std::string sealed = resolve_against(folder_, layout::kSealed);
  for (const std::string& name : names_in(sealed)) {
    if (counts_.contains(name.substr(0, name.find('.')))) continue;
    ::unlink(resolve_against(folder_, overlays::listing_path(name)).c_str());
    discard_(resolve_against(sealed, name));
  }
}

overlays::LayerNames SealedLayers::reserve(const std::string& disk) const {
  overlays::LayerNames layers;
  if (copies_ > 0 || !has_uses(disk)) return layers;
  for (const std::string& layer : uses_.at(disk)) {
    if (counts_.at(layer) > 1) continue;
    ::unlink(resolve_against(folder_, overlays::listing_path(layer)).c_str());
    layers.push_back(layer);
  }
  return layers;
}

}  // namespace carrel::local

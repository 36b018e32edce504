#include "overlays/merged_folder.h"

#include <fcntl.h>

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::overlays {

MergedFolder::MergedFolder(std::span<const Fd> layers) {
  for (const Fd& layer : layers) parts_.push_back({parts_.size(), open_folder(layer.get(), "")});
}

Result<std::vector<std::string>> MergedFolder::names() const {
  std::vector<std::string> all;
  for (const Part& part : parts_) {
    CARREL_TRY(std::vector<std::string> names, list_directory(part.folder.get()));
    if (parts_.size() == 1) return names;
    all.insert(all.end(), names.begin(), names.end());
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

const MergedFolder::Part* MergedFolder::find(const std::string& name) const {
  for (const Part& part : parts_) {
    if (parts_.size() == 1 || overlays::look(part.folder.get(), name).exists()) return &part;
  }
  return nullptr;
}

int MergedFolder::holder_of(const std::string& name) const {
  const Part* part = find(name);
  return part != nullptr ? part->folder.get() : -1;
}

size_t MergedFolder::layer_of(const std::string& name) const {
  const Part* part = find(name);
  return part != nullptr && look(name).exists() ? part->layer : 0;
}

MergedFolder MergedFolder::child(const std::string& name) const {
  MergedFolder inner;
  for (const Part& part : parts_) {
    Fd folder = open_folder(part.folder.get(), name);
    if (!folder && errno == ENOENT) continue;
    const bool is_last = !folder || overlays::is_opaque(folder);
    if (folder) inner.parts_.push_back({part.layer, std::move(folder)});
    inner.is_opaque_ = is_last && inner;
    if (is_last) break;
  }
  return inner;
}

MergedFolder MergedFolder::enter(std::string_view path) const {
  std::optional<MergedFolder> reached;
  for (const std::string_view name : split(path, '/'))
    reached = (reached ? *reached : *this).child(std::string(name));
  return reached ? std::move(*reached) : child("");
}

Result<> MergedFolder::descend(const std::string& name) {
  MergedFolder inner = child(name);
  if (!inner) return fail_errno("read", name);
  for (const Part& deeper : inner.parts_) {
    Part& left = *std::ranges::find(parts_, deeper.layer, &Part::layer);
    left.inode = inode_of(left.folder);
    left.folder.reset();
  }
  above_.push_back({std::exchange(parts_, std::move(inner.parts_)), is_opaque_});
  is_opaque_ = inner.is_opaque_;
  return {};
}

Result<> MergedFolder::ascend() {
  Level outer = std::move(above_.back());
  above_.pop_back();
  for (const Part& deeper : parts_) {
    Part& left = *std::ranges::find(outer.parts, deeper.layer, &Part::layer);
    CARREL_TRY(left.folder, open_at(deeper.folder.get(), "..", O_RDONLY | O_DIRECTORY));
    // A folder that was moved meanwhile could lead out of the layer.
    if (inode_of(left.folder) != left.inode) return fail_errno("read", "a layer", ESTALE);
  }
  parts_ = std::move(outer.parts);
  is_opaque_ = outer.is_opaque;
  return {};
}

}  // namespace carrel::overlays

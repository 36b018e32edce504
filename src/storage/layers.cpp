#include "storage/layers.h"

#include <fcntl.h>

#include "lib/async/log.h"
#include "lib/base/files.h"
#include "lib/base/system.h"
#include "lib/base/text.h"
#include "model/environment/image.h"
#include "model/plan/layout.h"

namespace carrel::layers {
namespace {

std::string layer_path(const std::string& folder, std::string_view name,
                       std::string_view suffix = {}) {
  return concat(folder, "/", layout::kLayers, "/", name, suffix);
}

// The layers that have a marker file with this suffix. An empty suffix finds every layer that has
// any file.
std::set<std::string> names_with(const std::string& folder, std::string_view suffix) {
  std::set<std::string> names;
  for (const std::string& name :
       list_directory(layer_path(folder, "")).value_or(std::vector<std::string>())) {
    if (name.ends_with(suffix)) names.insert(name.substr(0, kLayerNameLength));
  }
  return names;
}

Result<> remove(const std::string& folder, const std::string& name) {
  // Move the layer first: a half-deleted layer under its own name would be mistaken for a complete
  // layer.
  const std::string doomed = concat(folder, "/", layout::kScratch, "/", random_id());
  if (::rename(layer_path(folder, name).c_str(), doomed.c_str()) != 0 && errno != ENOENT) {
    // A full disk may have no room for the new name. If the removal is cut short, the marker file
    // makes the next start finish it.
    CARREL_CHECK(open_path(layer_path(folder, name, layout::kUnsyncedSuffix),
                           O_WRONLY | O_CREAT | O_TRUNC, 0600));
    CARREL_CHECK(remove_tree(layer_path(folder, name)));
  }
  ::unlink(layer_path(folder, name, layout::kSizeSuffix).c_str());
  ::unlink(layer_path(folder, name, layout::kUnsyncedSuffix).c_str());
  return remove_tree(doomed);
}

}  // namespace

Result<> sync(const std::string& folder) {
  std::set<std::string> unsynced = names_with(folder, layout::kUnsyncedSuffix);
  // A marker file is created just before its layer, so skip the layers that do not exist yet.
  std::erase_if(unsynced,
                [&](const std::string& name) { return !exists(layer_path(folder, name)); });
  if (unsynced.empty()) return {};
  CARREL_CHECK(sync_file_system(folder));
  for (const std::string& name : unsynced)
    ::unlink(layer_path(folder, name, layout::kUnsyncedSuffix).c_str());
  // Sync again, or a power cut could bring back a marker file and cause a complete layer to be
  // removed.
  return sync_file_system(folder);
}

void drop_unsynced_from_earlier_boot(const std::string& folder) {
  for (const std::string& name : names_with(folder, layout::kUnsyncedSuffix)) {
    if (read_file(layer_path(folder, name, layout::kUnsyncedSuffix)) == boot_id()) continue;
    log_error(concat("the machine stopped before the layer ", name,
                     " was on disk; pull or import its image again"));
    if (const Result<> removed = remove(folder, name); !removed) log_error(removed.error().message);
  }
}

Result<Swept> sweep(const std::string& folder, const std::set<std::string>& in_use) {
  Swept swept;
  for (const std::string& name : names_with(folder, "")) {
    if (in_use.contains(name)) continue;
    swept.bytes +=
        parse_unsigned(read_file(layer_path(folder, name, layout::kSizeSuffix)).value_or(""))
            .value_or(0);
    ++swept.count;
    CARREL_CHECK(remove(folder, name));
  }
  return swept;
}

}  // namespace carrel::layers

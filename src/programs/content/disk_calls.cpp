#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "programs/content/builder.h"
#include "programs/content/calls.h"
#include "programs/content/disk_copy.h"
#include "programs/content/top_layer.h"

namespace carrel::content {

Result<Image> perform(Work& work, const wire::CopyDisk& /*call*/) {
  CARREL_CHECK(draft_whole_disk(work));
  return Image();
}

Result<Image> perform(Work& work, const wire::CommitImage& call) {
  Image image = call.parent;
  if (image.layers.size() >= kMostLayers) return too_many_layers();
  NewLayers added;
  for (const std::string_view layer : layout::kWritableLayers) {
    Sha256 hash;
    hash.add(concat(image.digest, " ", layer, " "));
    CARREL_TRY(const uint64_t size, copy_whole(work, std::string(layer), layer, &hash));
    CARREL_TRY(const auto names, list_directory(work.draft(layer)));
    const bool is_root = layer == layout::kRootLayer;
    if (!is_root && names.empty()) continue;
    image.digest = hash.digest();
    image.size += size;
    (is_root ? image.layers : image.usr_layers).push_back(layer_name(image.digest));
    added.add(work.draft(layer), layer_name(image.digest), size);
  }
  if (!image.on_host) {
    std::vector<std::string> folders = layer_folders(call.parent.layers);
    folders.push_back(work.draft(layout::kRootLayer));
    CARREL_TRY(const Stack stack, open_stack(folders));
    note_accounts(stack, image);
    if (image.settings) image.settings->has_top_layer = false;
    const std::string shell = find_shell(stack);
    if (std::exchange(image.has_bash, shell.ends_with("bash")) != image.has_bash)
      image.variables.push_back("SHELL=" + shell);
  }
  CARREL_CHECK(added.publish());
  return image;
}

}  // namespace carrel::content

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/plan.h"
#include "programs/content/builder.h"
#include "programs/content/calls.h"
#include "programs/content/disk_copy.h"
#include "programs/content/top_layer.h"

namespace carrel::archives {
namespace {

Result<std::string> shell_of_stack(const Work& work, const Image& parent) {
  Stack stack;
  std::vector<std::string> folders;
  folders.reserve(parent.layers.size() + 1);
  for (const std::string& layer : parent.layers)
    folders.push_back(concat(layout::kLayers, "/", layer));
  folders.push_back(work.draft(layout::kRootLayer));
  for (const std::string& folder : folders) {
    CARREL_TRY(Fd opened, open_path(folder, O_RDONLY | O_DIRECTORY));
    stack.push(std::move(opened));
  }
  return find_shell(stack);
}

}  // namespace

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
    CARREL_TRY(const std::string shell, shell_of_stack(work, call.parent));
    if (std::exchange(image.has_bash, shell.ends_with("bash")) != image.has_bash)
      image.variables.push_back("SHELL=" + shell);
  }
  CARREL_CHECK(added.publish());
  return image;
}

}  // namespace carrel::archives

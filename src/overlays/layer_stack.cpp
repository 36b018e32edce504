#include "overlays/layer_stack.h"

#include <fcntl.h>

#include <ranges>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"

namespace carrel::overlays {
namespace {

// The stack with this suffix is the one whose hard links were last copied.
constexpr std::string_view kLinkedSuffix = ".linked";

}  // namespace

std::string sealed_path(std::string_view layer) { return concat(layout::kSealed, "/", layer); }

std::string listing_path(std::string_view layer) { return sealed_path(layer) + ".listing"; }

std::string as_lower_folders(const LayerNames& layers) {
  std::string folders;
  for (const std::string& layer : layers | std::views::reverse) folders += sealed_path(layer) + ":";
  return folders;
}

std::vector<std::string> uppers_of(int disk) {
  std::vector<std::string> uppers(layout::kWritableLayers.begin(), layout::kWritableLayers.end());
  for (const std::string& mount : names_in(path_of(disk, layout::kReview))) {
    const std::string upper = concat(layout::kReview, "/", mount, "/", kUpper);
    if (exists(path_of(disk, upper))) uppers.push_back(upper);
  }
  return uppers;
}

Result<LayerNames> read_stack(int disk, const std::string& upper) {
  const Result<Fd> file = open_at(disk, concat(upper, kStackSuffix), O_RDONLY);
  if (!file && file.error().code == Code::not_found) return LayerNames();
  if (!file) return std::unexpected(file.error());
  CARREL_TRY(const std::string text, read_to_end(file->get(), size_t{4} << 10U));
  LayerNames layers;
  for (const std::string_view name : split(text, '\n')) {
    if (!from_hex(name))
      return fail(Code::io_error, "the list of a disk's layers is damaged",
                  "restore the state folder from a backup, or start afresh with `carrel reset`");
    layers.emplace_back(name);
  }
  return layers;
}

Result<> write_stack(int disk, const std::string& upper, const LayerNames& layers) {
  const std::string file = path_of(disk, concat(upper, kStackSuffix));
  if (!layers.empty()) return replace_file(file, join(layers, "\n") + "\n", 0644);
  return remove_tree(file);
}

bool has_own_hard_links(int disk, const std::string& upper) {
  const LayerNames layers = read_stack(disk, upper).value_or(LayerNames());
  return layers.empty() ||
         layers == read_stack(disk, concat(upper, kLinkedSuffix)).value_or(LayerNames());
}

Result<> note_own_hard_links(int disk, const std::string& upper) {
  CARREL_TRY(const LayerNames layers, read_stack(disk, upper));
  return write_stack(disk, concat(upper, kLinkedSuffix), layers);
}

Result<std::vector<Fd>> open_layers(int disk, const std::string& upper) {
  std::vector<Fd> layers;
  CARREL_TRY(layers.emplace_back(), open_at(disk, upper, O_RDONLY | O_DIRECTORY));
  CARREL_TRY(const LayerNames names, read_stack(disk, upper));
  for (const std::string& name : names | std::views::reverse) {
    CARREL_TRY(layers.emplace_back(), open_path(sealed_path(name), O_RDONLY | O_DIRECTORY));
  }
  return layers;
}

}  // namespace carrel::overlays

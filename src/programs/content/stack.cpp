#include "programs/content/stack.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/xattr.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/plan/layout.h"
#include "overlays/entry.h"

namespace carrel::content {
namespace {

// Unlike overlays::is_opaque(), this takes an O_PATH descriptor.
bool is_opaque(const Fd& folder) {
  char value = 0;
  return ::getxattr(path_of(folder.get()).c_str(), overlays::kOpaqueAttribute, &value, 1) == 1 &&
         value == 'y';
}

}  // namespace

Fd open_without_links(int root, const std::string& path, int flags) {
  return open_resolved(root, path, flags, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

std::optional<Stack::Found> Stack::find(std::string_view path) const {
  const std::vector<std::string_view> parts = split(path, '/');
  for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
    Found found{.in_top_layer = layer == layers_.rbegin()};
    bool hides_lower_layers = false;
    for (size_t depth = 0; depth < parts.size(); ++depth) {
      found.file = open_without_links(depth == 0 ? layer->get() : found.file.get(),
                                      std::string(parts[depth]), O_PATH | O_NOFOLLOW);
      if (!found.file || ::fstat(found.file.get(), &found.status) != 0) break;
      // The only devices in a layer are whiteouts.
      if (S_ISCHR(found.status.st_mode)) return std::nullopt;
      if (depth + 1 == parts.size()) return found;
      if (!S_ISDIR(found.status.st_mode)) return std::nullopt;
      hides_lower_layers = hides_lower_layers || is_opaque(found.file);
    }
    if (hides_lower_layers) break;
  }
  return std::nullopt;
}

std::optional<std::string> Stack::resolve(std::string_view path) const {
  constexpr int kMostLinks = 40;
  std::vector<std::string> walked;
  std::vector<std::string> ahead;
  const auto push = [&](std::string_view more) {
    if (more.starts_with('/')) walked.clear();
    const std::vector<std::string_view> parts = split(more, '/');
    ahead.insert(ahead.end(), parts.rbegin(), parts.rend());
  };
  push(path);
  for (int links = 0; !ahead.empty();) {
    std::string part = std::move(ahead.back());
    ahead.pop_back();
    if (part == ".." && !walked.empty()) walked.pop_back();
    if (part == "." || part == "..") continue;
    walked.push_back(std::move(part));
    const auto found = find(join(walked, "/"));
    if (!found || !S_ISLNK(found->status.st_mode)) continue;
    const auto target = read_link(found->file.get(), "");
    if (!target || ++links > kMostLinks) return std::nullopt;
    walked.pop_back();
    push(*target);
  }
  return join(walked, "/");
}

std::optional<Stack::Found> Stack::follow(std::string_view path) const {
  const std::optional<std::string> real = resolve(path);
  return real ? find(*real) : std::nullopt;
}

std::vector<std::string> layer_folders(const std::vector<std::string>& layers) {
  std::vector<std::string> folders;
  folders.reserve(layers.size());
  for (const std::string& layer : layers) folders.push_back(concat(layout::kLayers, "/", layer));
  return folders;
}

Result<Stack> open_stack(const std::vector<std::string>& folders) {
  Stack stack;
  for (const std::string& folder : folders) {
    CARREL_TRY(Fd opened, open_path(folder, O_RDONLY | O_DIRECTORY));
    stack.push(std::move(opened));
  }
  return stack;
}

std::vector<std::string> Stack::names_below() const {
  std::vector<std::string> all;
  for (size_t layer = 0; layer + 1 < layers_.size(); ++layer) {
    const auto names = list_directory(layers_[layer].get()).value_or(std::vector<std::string>());
    all.insert(all.end(), names.begin(), names.end());
  }
  return all;
}

}  // namespace carrel::content

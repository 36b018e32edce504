#include "programs/content/layer_path.h"

#include <algorithm>
#include <climits>

#include "lib/base/text.h"
#include "programs/content/work.h"

namespace carrel::content {

Result<std::string> clean_layer_path(std::string_view name) {
  std::vector<std::string_view> parts = split(name, '/');
  std::erase(parts, ".");
  if (std::ranges::count(parts, "..") > 0) {
    return damaged(concat("the archive names ", quote(name), ", which has '..' in it"));
  }
  if (name.size() >= PATH_MAX) return damaged(concat("the name ", quote(name), " is too long"));
  return join(parts, "/");
}

Result<> check_link_target(std::string_view path, std::string_view target) {
  if (target.empty()) return damaged(concat("the link ", quote(path), " has no target"));
  if (target.starts_with('/')) return {};
  auto depth = std::ranges::count(path, '/');
  for (const std::string_view part : split(target, '/')) {
    if (part != ".") depth += part == ".." ? -1 : 1;
    if (depth < 0) {
      return damaged(
          concat("the link ", quote(path), " points out of its tree, to ", quote(target)));
    }
  }
  return {};
}

}  // namespace carrel::content

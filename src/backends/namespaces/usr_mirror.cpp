#include "backends/namespaces/usr_mirror.h"

#include <sys/stat.h>

#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"

namespace carrel::local {
namespace {

// Only root may write in a mirror, as on the host.
constexpr mode_t kMirrorMode = 0555;

bool is_public(const std::string& folder) {
  struct stat status{};
  return ::lstat(folder.c_str(), &status) != 0 || (status.st_mode & S_IROTH) != 0;
}

Result<> mirror_folders(const TreeBuilder& tree, const std::string& layer, const std::string& path,
                        size_t depth) {
  const std::set<std::string> names =
      depth > 0 ? folders_in("/usr" + path) : std::set<std::string>();
  if (names.empty()) return {};
  const std::string own = layer + path;
  ::chmod(own.c_str(), 0755);
  const AtExit protect([&] { ::chmod(own.c_str(), kMirrorMode); });
  for (const std::string& name : names) {
    const std::string inner = concat(path, "/", name);
    if (!is_public("/usr" + inner)) continue;
    CARREL_CHECK(tree.folder(inner, kMirrorMode));
    CARREL_CHECK(mirror_folders(tree, layer, inner, depth - 1));
  }
  return {};
}

}  // namespace

Result<> begin_usr_mirror(const std::string& layer, const MachineFacts& facts) {
  const TreeBuilder tree(layer, facts.ids);
  CARREL_CHECK(tree.folder(""));
  if (facts.usr == UsrAccess::writable) return {};
  // The kernel never looks again at a folder that is in use, as these are from the first command
  // on.
  CARREL_CHECK(mirror_folders(tree, layer, "", 1));
  for (const char* path : {"/lib", "/local"}) {
    if (exists(layer + path)) CARREL_CHECK(mirror_folders(tree, layer, path, 1));
  }
  return {};
}

Result<> complete_usr_mirror(const std::string& layer, const HostIds& ids) {
  const std::string mark = layer + ".whole";
  if (exists(mark)) return {};
  CARREL_CHECK(mirror_folders(TreeBuilder(layer, ids), layer, "", SIZE_MAX));
  return replace_file(mark, "", 0600);
}

}  // namespace carrel::local

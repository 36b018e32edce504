#include "backends/namespaces/usr_mirror.h"

#include <sys/stat.h>

#include <filesystem>

#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "model/policy/mounts.h"

namespace carrel::local {
namespace {

namespace fs = std::filesystem;

// Only root may write in a mirror, as on the host.
constexpr mode_t kMirrorMode = 0555;

// Unlike names_in(), this knows each entry's kind without a stat.
std::vector<std::string> folders_in(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator each(folder, error); !error && each != fs::directory_iterator();
       each.increment(error)) {
    std::error_code ignored;
    if (!each->is_symlink(ignored) && each->is_directory(ignored))
      names.push_back(each->path().filename());
  }
  return names;
}

bool is_public(const std::string& path, mode_t* mode) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return true;
  *mode = status.st_mode;
  return (*mode & S_IROTH) != 0 && !S_ISSOCK(*mode) && !S_ISFIFO(*mode);
}

Result<> mirror_folders(const TreeBuilder& tree, const std::string& layer, const std::string& path,
                        size_t depth) {
  const std::vector<std::string> names =
      depth > 0 ? folders_in("/usr" + path) : std::vector<std::string>();
  if (names.empty()) return {};
  const std::string own = layer + path;
  ::chmod(own.c_str(), 0755);
  const AtExit protect([&] { ::chmod(own.c_str(), kMirrorMode); });
  for (const std::string& name : names) {
    const std::string inner = concat(path, "/", name);
    if (mode_t mode = 0; !is_public("/usr" + inner, &mode)) continue;
    CARREL_CHECK(tree.folder(inner, kMirrorMode));
    CARREL_CHECK(mirror_folders(tree, layer, inner, depth - 1));
  }
  return {};
}

void find_private_files(const std::string& path, std::vector<std::string>& found) {
  mode_t mode = 0;
  if (!is_public(path, &mode)) return found.push_back(path);
  if (!S_ISDIR(mode)) return;
  for (const std::string& name : names_in(path)) find_private_files(concat(path, "/", name), found);
}

}  // namespace

// Packages put nothing private in the rest of /usr, and to walk it would take seconds.
std::vector<std::string> private_usr_files(const MachineFacts& facts) {
  std::vector<std::string> found;
  if (facts.usr != UsrAccess::writable) return found;
  for (const char* path : {"/usr/etc", "/usr/local"}) find_private_files(path, found);
  return found;
}

Result<> begin_usr_mirror(const std::string& layer, const MachineFacts& facts) {
  const TreeBuilder tree(layer, facts.ids);
  CARREL_CHECK(tree.folder(""));
  for (const std::string& path : private_usr_files(facts))
    CARREL_CHECK(tree.whiteout(path_within(path, "/usr").insert(0, "/")));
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

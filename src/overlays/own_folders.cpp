#include "overlays/own_folders.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "lib/base/files.h"

namespace carrel::overlays {
namespace {

Result<> copy_level(int host, int layer, size_t depth) {
  constexpr size_t kDeepest = 256;
  std::set<std::string> gone = folders_in(path_of(layer));
  for (const std::string& name :
       depth < kDeepest ? folders_in(path_of(host)) : std::set<std::string>()) {
    const Fd theirs = open_beneath(host, name, O_RDONLY | O_DIRECTORY);
    struct stat status{};
    if (!theirs || ::fstat(theirs.get(), &status) != 0) continue;
    if (gone.erase(name) == 0 && ::mkdirat(layer, name.c_str(), 0700) != 0)
      return fail_errno("make a private copy of", name);
    const Fd ours = open_folder(layer, name);
    CARREL_CHECK(copy_level(theirs.get(), ours.get(), depth + 1));
    ::fchmod(ours.get(), status.st_mode & 07777U);
    ::futimens(ours.get(), std::array{status.st_atim, status.st_mtim}.data());
  }
  for (const std::string& name : gone) CARREL_CHECK(remove_tree(path_of(layer, name)));
  return {};
}

}  // namespace

Result<> copy_folders(int host, int layer) { return copy_level(host, layer, 0); }

}  // namespace carrel::overlays

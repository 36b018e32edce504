#include "programs/content/git/open_files.h"

#include <fcntl.h>

#include <csignal>

#include "lib/base/files.h"

namespace carrel::git {
namespace {

// The kernel refuses a write lease on a file that anyone else has open, and a read lease on one
// that is open for writing.
bool refuses_lease(int folder, const std::string& path, int lease) {
  // This signal would end the process if the file were opened while the lease is held.
  std::ignore = std::signal(SIGIO, SIG_IGN);
  const Result<Fd> file = overlays::open_file(folder, path);
  return file && ::fcntl(file->get(), F_SETLEASE, lease) != 0 && errno == EAGAIN;
}

void add_open_files(const Fd& folder, bool is_in_objects, size_t depth, OpenFiles& found) {
  constexpr size_t kDeepest = 64;
  for (const std::string& name :
       list_directory(folder.get()).value_or(std::vector<std::string>())) {
    if (const Fd inner = overlays::open_folder(folder.get(), name)) {
      if (depth < kDeepest)
        add_open_files(inner, is_in_objects || name == "objects", depth + 1, found);
    } else if (refuses_lease(folder.get(), name, F_WRLCK)) {
      const bool is_read_object = is_in_objects && !refuses_lease(folder.get(), name, F_RDLCK);
      (is_read_object ? found.has_objects : found.is_git_busy) = true;
    }
  }
}

}  // namespace

OpenFiles find_open_files(const overlays::Overlay& overlay) {
  OpenFiles found;
  add_open_files(overlays::open_folder(overlay.upper(), ""), false, 0, found);
  return found;
}

bool is_open_in_sandbox(const overlays::Overlay& overlay, const std::string& path) {
  return refuses_lease(overlay.upper(), path, F_WRLCK);
}

}  // namespace carrel::git

// The part of Disks that tells whether a set-up's result still fits the host's files.
#include <fcntl.h>

#include "backends/namespaces/disks.h"
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "model/plan/layout.h"
#include "overlays/overlay.h"
#include "protocol/codec.h"

namespace carrel::local {
namespace {

struct CoveredFile {
  std::string path;
  overlays::Entry entry;
  CARREL_FIELDS(path, entry)
};

struct HostFiles {
  std::vector<CoveredFile> covered;
  std::vector<std::string> made;
  CARREL_FIELDS(covered, made)
};

overlays::Entry look_on_host(const std::string& path) {
  const Fd folder = open_path(parent_of(path), O_PATH | O_DIRECTORY).value_or(Fd());
  return overlays::look(folder.get(), name_of(path));
}

// A folder that the set-up has made or replaced, such as node_modules, is wholly its own.
void add_covered_files(const Fd& upper, const std::string& host,
                       std::vector<CoveredFile>& covered) {
  for (const std::string& name : list_directory(upper.get()).value_or(std::vector<std::string>())) {
    const std::string path = resolve_against(host, name);
    const overlays::Entry theirs = look_on_host(path);
    const Fd inner = overlays::open_folder(upper.get(), name);
    if (!inner) {
      covered.push_back({path, theirs});
    } else if (theirs.is_folder() && !overlays::is_opaque(inner)) {
      add_covered_files(inner, path, covered);
    }
  }
}

}  // namespace

Task<Result<>> Disks::note_covered_files(std::string disk, std::vector<std::string> made) {
  const std::string folder = path(layout::kDisks, disk);
  const auto job = [&]() -> Result<> {
    HostFiles files{.made = made};
    const std::string review = resolve_against(folder, layout::kReview);
    for (const std::string& name : names_in(review)) {
      const std::string overlay = resolve_against(review, name);
      const Result<OverlayMount> mount = overlays::Overlay::mount_in(overlay);
      const Result<Fd> upper =
          open_path(resolve_against(overlay, overlays::kUpper), O_RDONLY | O_DIRECTORY);
      if (mount && upper) add_covered_files(*upper, mount->source, files.covered);
    }
    return replace_file(resolve_against(folder, layout::kCovered), wire::encode(files), 0600);
  };
  co_return co_await on_own_thread(&loop_, job);
}

Task<bool> Disks::are_covered_files_unchanged(std::string disk) {
  const std::string file = resolve_against(path(layout::kDisks, disk), layout::kCovered);
  const auto job = [&] {
    const auto files = wire::decode<HostFiles>(read_file(file).value_or(""));
    return files &&
           std::ranges::all_of(files->made, [](const std::string& each) { return exists(each); }) &&
           std::ranges::all_of(files->covered, [](const CoveredFile& each) {
             return look_on_host(each.path) == each.entry;
           });
  };
  co_return co_await on_own_thread(&loop_, job);
}

}  // namespace carrel::local

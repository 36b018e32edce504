#include "overlays/base_recorder.h"

#include <fcntl.h>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/changes/sensitive.h"

namespace carrel::overlays {
namespace {

// The content of a deleted file only tells whether the host has changed it or merely touched it, so
// one pass keeps no more than this. The deletion of a large tree must stay quick.
constexpr uint64_t kMostDeletedBytes = uint64_t{32} << 20U;
constexpr uint64_t kLeastCostOfFile = uint64_t{16} << 10U;

// A folder on its way through the walk. `host` is empty if the host has none at this path.
struct Folder {
  std::string path;
  MergedFolder upper;
  Fd host;
  // The sandbox sees nothing of the host's here.
  bool is_covering = false;
  // The host's files here that have no base came after the sandbox's changes.
  bool is_new_on_host = false;
};

class BaseRecorder {
 public:
  BaseRecorder(const Overlay& overlay, uint64_t refreshed_ns)
      : overlay_(overlay),
        refreshed_ns_(refreshed_ns),
        is_git_folder_(overlay.mount().kind == OverlayMount::Kind::git),
        contents_(open_folder(overlay.folder(), "contents")) {}

  Result<Bases> run() {
    CARREL_CHECK(visit({"", overlay_.written(""), open_folder(overlay_.host(), "")}));
    return std::move(bases_);
  }

 private:
  bool skips(const Folder& folder, const std::string& name) const {
    if (!is_git_folder_) return is_git_name(name);
    // Objects never change, so they need no base.
    return name == "objects" && look(folder.host.get(), "config").is_file();
  }

  Result<> visit(const Folder& folder) {
    // A running sandbox may have removed the folder since it was seen.
    if (!folder.upper) return {};
    CARREL_TRY(const auto names, folder.upper.names());
    for (const std::string& name : names) {
      if (!skips(folder, name)) CARREL_CHECK(visit_entry(folder, name));
    }
    return {};
  }

  Result<> visit_entry(const Folder& parent, const std::string& name) {
    const std::string path = child_path(parent.path, name);
    const Entry ours = parent.upper.look(name);
    const Entry theirs = look(parent.host.get(), name);
    Base& base = note(path, parent.is_new_on_host ? Entry() : theirs);
    if (ours.has_content() || keeps_deleted(path, theirs))
      CARREL_CHECK(keep_content(path, base, theirs));
    if (!theirs.is_folder() && !base.entry.is_folder()) return {};
    Folder folder{path, parent.upper.enter(name), open_folder(parent.host.get(), name)};
    folder.is_covering = parent.is_covering || !folder.upper || folder.upper.is_opaque();
    if (base.entry.is_folder() && folder.is_covering) CARREL_CHECK(list_hidden(folder, base));
    folder.is_new_on_host = !base.entry.is_folder() || folder.is_covering;
    // Both sides have made this folder. From now on the sandbox sees the host's files in it.
    if (!base.entry.exists() && !folder.is_covering) base.entry = theirs;
    return visit(folder);
  }

  Base& note(const std::string& path, const Entry& theirs) {
    const auto earlier = overlay_.bases().find(path);
    const Base fresh{theirs,
                     theirs.is_folder() || theirs.changed_ns < refreshed_ns_ || !theirs.exists()};
    return bases_.emplace(path, earlier != overlay_.bases().end() ? earlier->second : fresh)
        .first->second;
  }

  // Records what the host has in a folder that the sandbox has deleted or replaced. That is done
  // once, so that what the host adds later is not taken for deleted.
  Result<> list_hidden(const Folder& folder, Base& base) {
    if (std::exchange(base.is_listed, true)) {
      const Bases& earlier = overlay_.bases();
      bases_.insert(earlier.lower_bound(folder.path + "/"), earlier.lower_bound(folder.path + "0"));
      return {};
    }
    for (const std::string& name :
         list_directory(folder.host.get()).value_or(std::vector<std::string>())) {
      if (skips(folder, name)) continue;
      const std::string path = child_path(folder.path, name);
      const Entry theirs = look(folder.host.get(), name);
      Base& inner = note(path, theirs);
      if (keeps_deleted(path, theirs)) CARREL_CHECK(keep_content(path, inner, theirs));
      if (inner.entry.is_folder())
        CARREL_CHECK(
            list_hidden({.path = path, .host = open_folder(folder.host.get(), name)}, inner));
    }
    return {};
  }

  bool keeps_deleted(const std::string& path, const Entry& theirs) {
    if (is_git_folder_) return true;
    const uint64_t cost = std::max(theirs.size, kLeastCostOfFile);
    if (!theirs.has_content() || cost > deleted_room_ || overlay_.bases().contains(path))
      return false;
    deleted_room_ -= cost;
    return true;
  }

  Result<> keep_content(const std::string& path, const Base& base, const Entry& theirs) const {
    const std::string name = content_name(theirs);
    if (!base.is_known || base.entry != theirs || !theirs.has_content() ||
        theirs.size > kLargestBase || look(contents_.get(), name).exists())
      return {};
    // A base without content is safe, since it only turns a merge into a conflict. So a full disk
    // does not stop the command that could free some space.
    const Result<std::string> content = read_entry(overlay_.host(), path, kLargestBase);
    if (!content || look(overlay_.host(), path) != theirs) return {};
    const Result<> kept = write_own_file(contents_.get(), name, *content);
    return kept || is_out_of_space(kept.error()) ? Result<>() : kept;
  }

  const Overlay& overlay_;
  uint64_t refreshed_ns_;
  bool is_git_folder_;
  Fd contents_;
  Bases bases_;
  uint64_t deleted_room_ = kMostDeletedBytes;
};

}  // namespace

Result<Bases> find_bases(const Overlay& overlay, uint64_t refreshed_ns) {
  return BaseRecorder(overlay, refreshed_ns).run();
}

}  // namespace carrel::overlays

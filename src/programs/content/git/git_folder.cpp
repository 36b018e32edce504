#include "programs/content/git/git_folder.h"

#include <fcntl.h>

#include <set>
#include <thread>

#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "programs/content/changes/upper_layer.h"

namespace carrel::git {
namespace {

constexpr size_t kLargestGitFile = size_t{1} << 30U;

std::optional<std::string> read_regular(int layer, const std::string& path) {
  if (!overlays::look(layer, path).is_file()) return std::nullopt;
  Result<std::string> text = overlays::read_entry(layer, path, kLargestGitFile);
  return text ? std::optional(std::move(*text)) : std::nullopt;
}

void add_files(int upper, const std::string& path, std::set<std::string>& paths) {
  const overlays::Entry entry = overlays::look(upper, path);
  if (entry.exists() && !entry.is_folder()) paths.insert(path);
  for (const std::string& name : list_directory(overlays::open_folder(upper, path).get())
                                     .value_or(std::vector<std::string>()))
    add_files(upper, concat(path, "/", name), paths);
}

Result<Fd> take_lock(const Fd& parent, const std::string& name) {
  using namespace std::chrono_literals;
  // An editor's `git status` holds the index's lock for a moment.
  for (int attempt = 0; attempt < 100 && overlays::look(parent.get(), name).exists(); ++attempt)
    std::this_thread::sleep_for(20ms);
  return open_at(parent.get(), name, O_WRONLY | O_CREAT | O_EXCL, 0644);
}

}  // namespace

std::optional<std::string> GitFolder::read_ours(const std::string& path) const {
  return read_regular(overlay().layer_of(in_overlay(path)), in_overlay(path));
}

std::optional<std::string> GitFolder::read_theirs(const std::string& path) const {
  return read_regular(overlay().host(), in_overlay(path));
}

std::optional<std::string> GitFolder::read_base(const std::string& path) const {
  if (!is_written(path)) return is_new_on_host(path) ? "unknown" : read_theirs(path);
  if (!overlay().base_of(in_overlay(path)).entry.is_file()) return std::nullopt;
  const auto kept = overlay().find_base(in_overlay(path));
  return kept ? read_regular(kept->first, kept->second) : "unknown";
}

bool GitFolder::is_new_on_host(const std::string& path) const {
  return overlays::look(overlay().host(), in_overlay(path)).changed_ns >
         overlay().time_of(overlays::kCleanMark);
}

Result<> GitFolder::remove_folder(const std::string& path) const {
  const Fd parent = overlays::open_folder(overlay().host(), overlays::folder_of(in_overlay(path)));
  if (parent) CARREL_CHECK(remove_tree(path_of(parent.get(), name_of(path))));
  CARREL_CHECK(changes::drop_entry(overlay(), in_overlay(path), true));
  return {};
}

bool GitFolder::is_written(const std::string& path) const {
  return overlays::look(overlay().upper(), in_overlay(path)).exists() ||
         overlay().bases().contains(in_overlay(path));
}

std::vector<std::string> GitFolder::written(const std::string& path) const {
  const std::string top = in_overlay(path);
  std::set<std::string> found;
  add_files(overlay().upper(), top, found);
  const overlays::Bases& bases = overlay().bases();
  for (auto each = bases.lower_bound(top + "/"); each != bases.lower_bound(top + "0"); ++each) {
    if (each->second.entry.is_file()) found.insert(each->first);
  }
  std::vector<std::string> paths;
  paths.reserve(found.size());
  for (const std::string& each : found) paths.push_back(path + each.substr(top.size()));
  return paths;
}

Result<bool> GitFolder::write(const std::string& path, const std::optional<std::string>& content,
                              const std::function<bool()>& expected) const {
  if (read_theirs(path) == content) return true;
  Fd parent = overlays::open_folder(overlay().host(), "");
  const std::string way = overlays::folder_of(in_overlay(path));
  for (const std::string_view name : split(way, '/')) {
    ::mkdirat(parent.get(), std::string(name).c_str(), 0755);
    parent = overlays::open_folder(parent.get(), std::string(name));
    if (!parent) return fail_errno("write", on_host(path));
  }
  const std::string name = name_of(path);
  const std::string lock = name + ".lock";
  const Result<Fd> file = take_lock(parent, lock);
  if (!file)
    return fail(Code::conflict,
                concat("cannot lock ", quote(on_host(path)), ": ", file.error().message),
                "the next command tries again");
  AtExit unlock([&] { ::unlinkat(parent.get(), lock.c_str(), 0); });
  if (expected && !expected()) return false;
  if (!content) return ::unlinkat(parent.get(), name.c_str(), 0) == 0;
  // Git leaves an empty folder behind where refs once were.
  ::unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR);
  if (const int error = write_fully(file->get(), *content))
    return fail_errno("write", on_host(path), error);
  // Git reads a file again if it is no older than the index, so the index must keep its time.
  struct stat ours{};
  if (::fstat(overlays::open_beneath(overlay().upper(), in_overlay(path), O_PATH).get(), &ours) ==
      0)
    ::futimens(file->get(), std::array{ours.st_atim, ours.st_mtim}.data());
  if (::renameat(parent.get(), lock.c_str(), parent.get(), name.c_str()) != 0)
    return fail_errno("write", on_host(path));
  unlock.dismiss();
  return true;
}

Result<> GitFolder::drop(const std::string& path) const {
  if (is_written(path)) CARREL_CHECK(changes::drop_entry(overlay(), in_overlay(path), false));
  return {};
}

}  // namespace carrel::git

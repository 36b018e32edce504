#include "programs/content/changes/link_stager.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/files.h"
#include "model/plan/machine.h"

namespace carrel::changes {

using overlays::Entry;
using overlays::look;

LinkStager::LinkStager(const MountChanges& mount, const SourceJournal& journal, int staging)
    : overlay_(mount.overlay), staging_(staging) {
  for (const Difference& each : mount.differences) {
    if (!each.is_hard_link) continue;
    if (each.is_change) {
      changed_[each.path] = &each;
    } else {
      names_[each.ours.inode].unchanged.push_back(&each);
    }
  }
  note_replaced(journal);
}

void LinkStager::note_replaced(const SourceJournal& journal) {
  using Kind = SourceJournal::Step::Kind;
  std::map<uint64_t, size_t> lost_names;
  for (const SourceJournal::Step& step : journal.steps) {
    if (step.kind == Kind::take_out) ++lost_names[step.entry.inode];
  }
  for (const SourceJournal::Step& step : journal.steps) {
    struct stat theirs{};
    if (step.kind == Kind::put_in &&
        ::fstat(overlays::open_beneath(overlay_.host(), step.path, O_PATH).get(), &theirs) == 0 &&
        S_ISREG(theirs.st_mode) && theirs.st_nlink > lost_names[theirs.st_ino])
      separated_.insert(step.path);
  }
}

bool LinkStager::link(const std::string& path, const std::string& name,
                      const std::string& version) {
  const auto found = changed_.find(path);
  if (found == changed_.end()) return false;
  const Difference& each = *found->second;
  Names& names = names_[each.ours.inode];
  bool is_linked = false;
  if (!each.sensitive_part) {
    const auto [staged, is_first] =
        staged_.try_emplace({each.ours.inode, each.ignored_part.has_value(), version}, name);
    const auto link_to = [&](const Difference* other) { return link_to_host(each, *other, name); };
    is_linked = is_first ? version.empty() && std::ranges::any_of(names.unchanged, link_to)
                         : add_name(staging_, staged->second, name);
  }
  if (!is_linked && (names.is_any_staged || !names.unchanged.empty())) separated_.insert(path);
  names.is_any_staged = true;
  return is_linked;
}

bool LinkStager::link_to_host(const Difference& each, const Difference& other,
                              const std::string& name) {
  const Fd folder = overlays::open_folder(overlay_.host(), overlays::folder_of(other.path));
  const std::string file = name_of(other.path);
  return !other.sensitive_part && other.ignored_part.has_value() == each.ignored_part.has_value() &&
         look(folder.get(), file).mode == each.ours.mode &&
         overlays::has_same_bytes(overlay_.upper(), each.path, folder.get(), file) &&
         add_name(folder.get(), file, name);
}

bool LinkStager::add_name(int folder, const std::string& file, const std::string& name) {
  const Entry before = look(folder, file);
  if (::linkat(folder, file.c_str(), staging_, name.c_str(), 0) != 0) return false;
  auto& [first, last] = linked_.try_emplace(before.inode, before, before).first->second;
  // If the host has written to the file since the last link, the journal must find it changed.
  if (before == last) last = look(staging_, name);
  return true;
}

void LinkStager::restamp(SourceJournal& journal) const {
  for (SourceJournal::Step& step : journal.steps) {
    const auto linked = linked_.find(step.entry.inode);
    if (step.kind == SourceJournal::Step::Kind::take_out && linked != linked_.end() &&
        step.entry == linked->second.first)
      step.entry = linked->second.second;
  }
}

}  // namespace carrel::changes

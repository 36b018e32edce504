#include "programs/content/changes/journal.h"

#include <fcntl.h>
#include <linux/openat2.h>

#include <cstdio>

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "programs/content/changes/upper_layer.h"
#include "protocol/codec.h"

namespace carrel::changes {
namespace {

using overlays::Entry;
using overlays::look;
using Step = SourceJournal::Step;

// The first byte of a stored journal.
constexpr char kJournalFormat = '1';

// Returns 0 or an errno value.
int move_to_free_name(int from_folder, const std::string& from, int to_folder,
                      const std::string& to) {
  if (::renameat2(from_folder, from.c_str(), to_folder, to.c_str(), RENAME_NOREPLACE) == 0)
    return 0;
  // Network file systems do not know the flag.
  if (errno != EINVAL) return errno;
  if (look(to_folder, to).exists()) return EEXIST;
  return ::renameat(from_folder, from.c_str(), to_folder, to.c_str()) == 0 ? 0 : errno;
}

// A rename changes the ctime, but not the mtime, which was no later than the ctime when it was
// seen.
bool is_unwritten(const Fd& parent, const std::string& name, const Step& step) {
  struct stat status{};
  return ::fstatat(parent.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         overlays::nanoseconds_of(status.st_mtim) <= step.entry.changed_ns;
}

class Mover {
 public:
  static Result<Mover> open(const SourceJournal& journal) {
    Fd source =
        open_resolved(AT_FDCWD, journal.source, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (!source)
      return fail(Code::conflict,
                  concat("an apply to ", quote(journal.source),
                         " was cut short, and that folder has moved or is gone"),
                  "put it back, so that the apply can be taken back or finished");
    Fd staging = overlays::open_folder(source.get(), journal.staging);
    return Mover(journal, std::move(source), std::move(staging));
  }

  Result<> do_all() const {
    for (size_t i = 0; i < journal_.steps.size(); ++i)
      CARREL_CHECK(do_step(journal_.steps[i], concat(i)));
    return sync();
  }

  Result<> undo_all() const {
    for (size_t i = staging_ ? journal_.steps.size() : 0; i-- > 0;)
      CARREL_CHECK(undo_step(journal_.steps[i], concat(i)));
    return sync();
  }

  Result<> sync() const { return sync_file_system(path_of(source_.get())); }
  Result<> remove_staging() const { return remove_tree(path_of(source_.get(), journal_.staging)); }

 private:
  Mover(const SourceJournal& journal, Fd source, Fd staging)
      : journal_(journal), source_(std::move(source)), staging_(std::move(staging)) {
    for (size_t i = 0; i < journal.steps.size(); ++i)
      first_step_of_inode_.try_emplace(journal.steps[i].entry.inode, i);
  }

  Fd parent_for(const Step& step) const {
    return overlays::open_folder(source_.get(), overlays::folder_of(step.path));
  }
  bool is_empty_folder(const Step& step) const {
    const auto names = list_directory(overlays::open_folder(source_.get(), step.path).get());
    return names && names->empty();
  }

  Result<> do_step(const Step& step, const std::string& staged) const {
    const Fd parent = parent_for(step);
    const std::string name = name_of(step.path);
    int error = 0;
    if (step.kind == Step::Kind::set_mode) {
      error = ::fchmod(overlays::open_folder(parent.get(), name).get(), step.mode) == 0 ? 0 : errno;
    } else if (step.kind == Step::Kind::put_in) {
      error = move_to_free_name(staging_.get(), staged, parent.get(), name);
    } else {
      const bool is_as_seen =
          step.entry.is_folder() ? is_empty_folder(step) : look(parent.get(), name) == step.entry;
      error = is_as_seen || is_other_name(step, parent)
                  ? move_to_free_name(parent.get(), name, staging_.get(), staged)
                  : EEXIST;
    }
    if (error == EEXIST)
      return fail(Code::conflict,
                  concat(quote(step.path), " was changed on the host during the apply"),
                  "nothing was applied; try again");
    return error == 0 ? Result<>()
                      : fail_errno("write", concat(journal_.source, "/", step.path), error);
  }

  // Taking out one name of a file with hard links changes the ctime of its other names.
  bool is_other_name(const Step& step, const Fd& parent) const {
    const Entry found = look(parent.get(), name_of(step.path));
    const size_t first = first_step_of_inode_.at(step.entry.inode);
    return journal_.steps[first].entry == step.entry && found.exists() &&
           look(staging_.get(), concat(first)) == found;
  }

  // What the user has written since a crash stays.
  Result<> undo_step(const Step& step, const std::string& staged) const {
    const Fd parent = parent_for(step);
    const std::string name = name_of(step.path);
    const Entry found = look(parent.get(), name);
    int error = 0;
    if (step.kind == Step::Kind::set_mode) {
      if ((found.mode & 07777U) == step.mode)
        ::fchmod(overlays::open_folder(parent.get(), name).get(), step.entry.mode & 07777U);
    } else if (step.kind == Step::Kind::take_out) {
      if (look(staging_.get(), staged).exists() && !found.exists())
        error = move_to_free_name(staging_.get(), staged, parent.get(), name);
    } else if (found.inode == step.entry.inode &&
               (found.is_folder() ? is_empty_folder(step) : is_unwritten(parent, name, step))) {
      error = move_to_free_name(parent.get(), name, staging_.get(), staged);
    }
    if (error == 0) return {};
    return fail(
        Code::io_error, fail_errno("take back the apply of", step.path, error).error().message,
        concat("the earlier files are in ", quote(concat(journal_.source, "/", journal_.staging)),
               "; the next `carrel diff` tries again"));
  }

  const SourceJournal& journal_;
  Fd source_;
  Fd staging_;
  std::map<uint64_t, size_t> first_step_of_inode_;
};

Result<> drop_applied(const SourceJournal& journal) {
  // The conversation may have been removed since.
  if (journal.drops.empty() || !exists(journal.overlay)) return {};
  CARREL_TRY(overlays::Overlay overlay, overlays::Overlay::open(journal.overlay));
  for (const std::string& path : journal.drops) CARREL_CHECK(drop_applied_entry(overlay, path));
  return tidy(overlay);
}

// A file that was taken out and put back has a new ctime, and must not look like the host's edit.
Result<> restamp_bases(const SourceJournal& journal) {
  if (!exists(journal.overlay)) return {};
  CARREL_TRY(overlays::Overlay overlay, overlays::Overlay::open(journal.overlay));
  for (const Step& step : journal.steps) {
    const Fd parent = overlays::open_folder(overlay.host(), overlays::folder_of(step.path));
    const Entry found = look(parent.get(), name_of(step.path));
    if (step.kind == Step::Kind::take_out && found.inode == step.entry.inode &&
        found.mode == step.entry.mode && is_unwritten(parent, name_of(step.path), step))
      overlay.restamp(step.path, step.entry);
  }
  return overlay.record_bases();
}

}  // namespace

Result<> store(const Journal& journal, const std::string& file) {
  CARREL_TRY(const Fd folder, open_path(parent_of(file), O_RDONLY | O_DIRECTORY));
  CARREL_TRY(PendingFile pending, PendingFile::create(folder.get(), name_of(file), 0600));
  if (const int error = write_fully(pending.fd(), kJournalFormat + wire::encode(journal)))
    return fail_errno("write", file, error);
  if (::fsync(pending.fd()) != 0) return fail_errno("write", file);
  CARREL_CHECK(pending.commit());
  return ::fsync(folder.get()) == 0 ? Result<>() : fail_errno("write", file);
}

Result<> move_into_place(Journal& journal, const std::string& file) {
  std::vector<Mover> movers;
  for (const SourceJournal& each : journal.sources) {
    CARREL_TRY(Mover mover, Mover::open(each));
    CARREL_CHECK(mover.sync());
    movers.push_back(std::move(mover));
  }
  journal.phase = Journal::Phase::moving;
  CARREL_CHECK(store(journal, file));
  for (const Mover& mover : movers) CARREL_CHECK(mover.do_all());
  journal.phase = Journal::Phase::applied;
  return store(journal, file);
}

Result<Journal> read_journal(const std::string& file) {
  CARREL_TRY(const std::string bytes, read_file(file, SIZE_MAX));
  return wire::decode<Journal>(
      std::string_view(bytes).substr(bytes.starts_with(kJournalFormat) ? 1 : 0));
}

Result<> conclude(const std::string& file) {
  if (!exists(file)) return {};
  CARREL_TRY(const Journal journal, read_journal(file));
  for (const SourceJournal& each : journal.sources) {
    CARREL_TRY(const Mover mover, Mover::open(each));
    if (journal.phase == Journal::Phase::moving) CARREL_CHECK(mover.undo_all());
    CARREL_CHECK(mover.remove_staging());
    if (journal.phase == Journal::Phase::moving && !each.drops.empty())
      CARREL_CHECK(restamp_bases(each));
    if (journal.phase == Journal::Phase::applied) CARREL_CHECK(drop_applied(each));
  }
  if (journal.phase == Journal::Phase::applied && !journal.obsolete.empty())
    CARREL_CHECK(remove_tree(journal.obsolete));
  return remove_tree(file);
}

}  // namespace carrel::changes

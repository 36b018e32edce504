#pragma once

#include <set>

#include "programs/content/changes/differences.h"
#include "programs/content/changes/journal.h"

namespace carrel::changes {

// Stages the files of an apply that are hard links in the sandbox as hard links on the host.
//
// A sensitive file gets no further name, through which a later write would pass unnoticed. An
// ignored file is linked only to another, so that what is put in it later is not committed.
class LinkStager {
 public:
  LinkStager(const MountChanges& mount, const SourceJournal& journal, int staging);

  // Makes `name` in the staging folder a link to a file that is staged already, or that the host
  // has. Returns false if the caller must write it instead. `version` is empty for the sandbox's
  // own content, and equal for equal merges.
  bool link(const std::string& path, const std::string& name, const std::string& version);
  // A new link changes the ctime of the host's other names for that file.
  void restamp(SourceJournal& journal) const;
  // The links that had to be written as files of their own.
  const std::set<std::string>& separated() const { return separated_; }

 private:
  struct Names {
    std::vector<const Difference*> unchanged;
    bool is_any_staged = false;
  };

  // Notes each file of the host's that is replaced under only some of its names.
  void note_replaced(const SourceJournal& journal);
  bool link_to_host(const Difference& each, const Difference& other, const std::string& name);
  bool add_name(int folder, const std::string& file, const std::string& name);

  const overlays::Overlay& overlay_;
  int staging_;
  std::map<std::string, const Difference*> changed_;
  // By inode number in the sandbox.
  std::map<uint64_t, Names> names_;
  // The staged name for each inode number, state of being ignored, and version.
  std::map<std::tuple<uint64_t, bool, std::string>, std::string> staged_;
  // By inode number on the host: a file before it got its links, and just after.
  std::map<uint64_t, std::pair<overlays::Entry, overlays::Entry>> linked_;
  std::set<std::string> separated_;
};

}  // namespace carrel::changes

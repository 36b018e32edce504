#pragma once

#include <vector>

#include "overlays/entry.h"

namespace carrel::changes {

// The writes of one apply to one source. New entries are first made in a staging folder at the top
// of the source, and old ones end up there. Each step is then one rename, and whether it has been
// done can be told from that folder.
struct SourceJournal {
  struct Step {
    enum class Kind : uint8_t { take_out, put_in, set_mode, last = set_mode };
    Kind kind = Kind::take_out;
    std::string path;
    // What is taken out, put in, or has its mode set. Its name in the staging folder is the step's
    // position.
    overlays::Entry entry;
    uint32_t mode = 0;
    CARREL_FIELDS(kind, path, entry, mode)
  };

  std::string source;
  std::string staging;
  std::vector<Step> steps;
  // The overlay's folder, and the paths to drop from it once the host has them.
  std::string overlay;
  std::vector<std::string> drops;
  CARREL_FIELDS(source, staging, steps, overlay, drops)
};

// Makes an apply all or nothing. It is stored before the source is touched, so that whoever finds
// it after a crash can take the apply back, or finish it.
struct Journal {
  enum class Phase : uint8_t { staging, moving, applied, last = applied };
  Phase phase = Phase::staging;
  std::vector<SourceJournal> sources;
  // A folder to delete once the apply has succeeded.
  std::string obsolete;
  CARREL_FIELDS(phase, sources, obsolete)
};

// `file` is the journal's path. This waits for the disk.
Result<> store(const Journal& journal, const std::string& file);
Result<Journal> read_journal(const std::string& file);
// Does every step, and stores the journal as applied. Fails if the host has changed a path since it
// was looked at.
Result<> move_into_place(Journal& journal, const std::string& file);
// Finishes the journal at `file` if it is applied, takes it back if not, and removes it. Does
// nothing if there is none. No Overlay of it may be open.
Result<> conclude(const std::string& file);

}  // namespace carrel::changes

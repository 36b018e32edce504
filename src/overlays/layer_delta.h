#pragma once

#include <map>
#include <set>

#include "overlays/merged_folder.h"

namespace carrel::overlays {

struct ListedEntry {
  Entry entry;
  bool is_opaque = false;
  bool operator==(const ListedEntry&) const = default;
};
// All that an upper layer holds, by path.
using Listing = std::map<std::string, ListedEntry>;

// What a layer must hold so that, on top of a copy of an earlier upper layer, it shows a later one.
// This holds only if the kernel made the changes: it leaves a whiteout wherever one is needed.
struct LayerDelta {
  // The entries to copy, with the folders on their way.
  std::set<std::string> copied;
  // Those of the copied folders that must be opaque.
  std::set<std::string> opaque;
  // By folder: the names that need a whiteout.
  std::map<std::string, std::vector<std::string>> removed;

  // It has a whiteout or an opaque folder that the later layer lacks, which would also hide what
  // the lowest layer gains at that path.
  bool hides_more = false;

  bool empty() const { return copied.empty() && removed.empty(); }
};

LayerDelta delta_between(const Listing& earlier, const Listing& later);

// The stored form of each entry is its mode, inode, size, ctime, flag and path, with spaces between
// and a NUL after.
std::string format_listing(const Listing& listing);
// Returns nullopt if the text is malformed.
std::optional<Listing> parse_listing(std::string_view text);

}  // namespace carrel::overlays

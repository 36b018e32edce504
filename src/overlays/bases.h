#pragma once

#include <map>
#include <optional>

#include "overlays/entry.h"

namespace carrel::overlays {

// What the host had at a path when the sandbox first changed it. An overlay does not remember that,
// and without it the host's later edits would look like changes that the sandbox had taken back.
struct Base {
  Entry entry;
  // False if the host changed the file at about the same time, so that the sandbox may have started
  // from an earlier version.
  bool is_known = true;
  // For a folder that the sandbox has deleted or replaced: all that it held has a Base too.
  bool is_listed = false;
  bool operator==(const Base&) const = default;
};

// By path. A path that the sandbox has made in a folder of its own has none.
using Bases = std::map<std::string, Base>;

// The stored form is "1", a NUL, each base, and "end". A base is its mode, inode, size, ctime, the
// two flags and its path, with spaces between and a NUL after.
std::string format_bases(const Bases& bases);
// Returns nullopt for a text that a power cut has damaged.
std::optional<Bases> parse_bases(std::string_view text);

}  // namespace carrel::overlays

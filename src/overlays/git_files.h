#pragma once

#include <functional>

#include "overlays/overlay.h"

// Git's refs, read as plain files. A library would follow the links and the redirections that a
// sandbox can put in a git folder.
namespace carrel::overlays {

// Reads a file of a git folder. Returns nullopt if it is missing.
using GitFileReader = std::function<std::optional<std::string>(const std::string& path)>;

inline constexpr std::string_view kSymbolicRef = "ref: ";

// Writes a file of the upper layer, and the folders on its way. Returns false if it cannot.
bool put_in_upper(const Overlay& overlay, const std::string& path, std::string_view content,
                  const timespec* modified = nullptr, uint32_t mode = 0644);

bool is_object_id(std::string_view text);
// Whether `name` is a path beneath refs/ that is safe to read and write.
bool is_ref_name(std::string_view name);
// Maps the names in the text of packed-refs to their ids.
std::map<std::string, std::string> parse_packed_refs(std::string_view text);
// Returns an object's id, "ref: NAME", or "" if there is no such ref.
std::string read_ref(const GitFileReader& read, const std::string& name);

// Returns the commit that a HEAD file leads to, or "".
std::string read_head(const GitFileReader& read, const std::string& file);

// Keeps what a later carry needs to tell the sandbox's writes to the index and the refs from the
// host's. `shown` is a time before the sandbox was last shown the host's files.
Result<> note_clean(const Overlay& overlay, const timespec& shown);

// Once a sandbox has an index of its own, gives it its own HEAD and branch too. It would otherwise
// see the host's later commits with its older index, and its next commit would take them back.
// `git_folder` is a path in the overlay. Returns true if the upper layer was changed.
Result<bool> pin_head(const Overlay& overlay, const std::string& git_folder);
// A file in the overlay's folder: the commit that the host had checked out at that time.
inline constexpr std::string_view kPinnedMark = "pinned";

// Once a sandbox has a packed-refs of its own, adds to it what the host's `git gc` packs. Those
// refs would otherwise vanish in the sandbox. Returns true if the upper layer was changed.
bool follow_packed_refs(const Overlay& overlay, const std::string& git_folder);
// A file in the overlay's folder: a line that identifies the host's packed-refs as it was last
// followed, and then its content.
inline constexpr std::string_view kPackedRefsMark = "packed-refs";

}  // namespace carrel::overlays

#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "lib/base/fd.h"
#include "lib/base/result.h"

// Nothing here but entry_at() follows a symbolic link, because a sandbox controls the trees that it
// reads.
namespace carrel::overlays {

// What is at a path. Two equal entries of one file system have the same content.
struct Entry {
  // Zero if nothing is there.
  uint32_t mode = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  // The ctime, which no program can set.
  uint64_t changed_ns = 0;
  bool operator==(const Entry&) const = default;
  CARREL_FIELDS(mode, inode, size, changed_ns)

  bool exists() const { return mode != 0; }
  bool is_folder() const { return S_ISDIR(mode); }
  bool is_file() const { return S_ISREG(mode); }
  bool is_link() const { return S_ISLNK(mode); }
  bool has_content() const { return is_file() || is_link(); }
  // In an upper layer, this stands for a deleted path. A sandbox can make no other device.
  bool is_whiteout() const { return S_ISCHR(mode); }
};

// The stored form of an entry is its mode, inode, size and ctime, each followed by a space.
std::string format_entry(const Entry& entry);
// These two remove what they read from the front of `line`, and return nullopt if it is malformed.
// A flag is a number and a space.
std::optional<Entry> parse_entry(std::string_view& line);
std::optional<bool> parse_flag(std::string_view& line);

uint64_t nanoseconds_of(const timespec& time) noexcept;
std::string child_path(std::string_view folder, std::string_view name);
// Returns "" for a path at the top.
std::string folder_of(std::string_view path);

// `path` starts at `top`, and is "" for `top` itself. An empty Fd has errno set.
Fd open_beneath(int top, const std::string& path, int flags);
Fd open_folder(int top, const std::string& path);
Entry look(int top, const std::string& path);
// Like look(), for an absolute path of the host. Only links before the last part are followed.
Entry entry_at(const std::string& path);
// Fails unless a regular file is there.
Result<Fd> open_file(int top, const std::string& path);
// Returns a file's content, or a link's target.
Result<std::string> read_entry(int top, const std::string& path, size_t limit);
bool has_same_bytes(int one_folder, const std::string& one, int other_folder,
                    const std::string& other);
// Copies a regular file's content, and shares its blocks where the file system can.
Result<> copy_content(const Fd& from, const Fd& to, std::string_view path);
// Replaces a file of Carrel's own, atomically.
Result<> write_own_file(int folder, const std::string& name, std::string_view content);

// An opaque folder of an upper layer hides all that the host has beneath it.
inline constexpr const char* kOpaqueAttribute = "user.overlay.opaque";
// These two do not take an O_PATH descriptor.
bool is_opaque(const Fd& folder);
Result<> set_opaque(const Fd& folder, bool opaque);
// On failure, returns false and sets errno.
bool make_whiteout(int folder, const std::string& name);
// Without this mark, overlayfs lists the whiteouts of a folder that only one layer has.
Result<> allow_whiteouts(const Fd& folder);

}  // namespace carrel::overlays

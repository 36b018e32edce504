#pragma once

#include <span>
#include <string>

#include "lib/base/result.h"

// Narrows the files that this process can reach. Its working directory is the local provider's
// folder. Call one of these before opening anything, and drop_privileges() afterwards.
namespace carrel::content {

enum class OwnFolder : uint8_t { unseen, without_disks, whole };
// Leaves that much of the folder, and for reading the system's libraries, certificates and resolver
// settings.
Result<> see_only(OwnFolder part);

// Makes all read-only but that folder and `writable`, of which missing ones are skipped, and covers
// the database and the keys.
Result<> see_host_read_only(std::span<const std::string> writable);

// Makes all of the host's files read-only but those in `folders`. libgit2 follows symbolic links,
// and a sandbox may have made the git folder that it is about to write. Descriptors that are open
// already stay writable.
Result<> confine_writes(std::span<const std::string> folders);

}  // namespace carrel::content

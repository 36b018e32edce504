#pragma once

#include <sys/stat.h>

#include "programs/guest/waiting_call.h"
#include "programs/guest/watched_calls.h"

// Finds where the paths of another process's system call lead.
namespace carrel::guest {

// A relative path starts at `start`. Returns nullopt where the kernel would give up.
std::optional<Place> resolve_for(pid_t thread, const std::string& path, bool follows,
                                 std::string start = {});

// Returns nullopt for an O_PATH open, which neither reads nor writes.
std::optional<PathArgument> first_argument(const WaitingCall& waiting, const PathCall& call);

// The path of the folder in the argument `index`, or with -1 of the working directory.
std::string folder_of(const WaitingCall& waiting, int index);

// If `zones` is not empty, returns nullopt for a path that plainly touches none of them.
std::optional<Place> place_of(const WaitingCall& waiting, const PathArgument& argument,
                              std::span<const Zone> zones);

// Takes one system call where place_of() takes one for each part of the path. It may be misled, so
// no rule of access depends on it. A missing file has the mode 0. Returns nullopt if it cannot
// tell.
std::optional<struct stat> quick_stat(const WaitingCall& waiting, const PathArgument& argument);
// The status of the file whose descriptor is the argument `index`.
std::optional<struct stat> stat_descriptor(const WaitingCall& waiting, int index);

}  // namespace carrel::guest

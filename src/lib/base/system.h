#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/fd.h"
#include "lib/base/result.h"

namespace carrel {

using Clock = std::chrono::steady_clock;

int64_t unix_milliseconds();

// Returns sixteen random hex digits.
std::string random_id();

// An empty variable counts as unset.
std::optional<std::string> environment_variable(const char* name);

std::string host_name();
// The kernel's boot id, which changes each time the machine starts.
std::string boot_id();

// "SIGTERM" for 15.
std::string signal_name(int number);

struct Pipe {
  Fd read;
  Fd write;
};
Result<Pipe> make_pipe();

struct SocketPair {
  Fd ours;
  Fd theirs;
};
Result<SocketPair> make_socket_pair(int type);
// A stream socket pair with large send buffers.
Result<SocketPair> make_bulk_socket_pair();

void set_nonblocking(int fd);

// sendmsg and recvmsg with descriptors attached. Neither blocks; both leave errno as the call did.
ssize_t send_with_descriptors(int socket, std::string_view bytes, std::span<const int> descriptors);
ssize_t receive_with_descriptors(int socket, std::span<char> buffer, std::vector<Fd>& descriptors);

// fork(2) with clone flags, for single-threaded programs only.
pid_t fork_with(uint64_t flags);

// Blocks SIGCHLD and returns a descriptor that is readable when a child has ended.
Result<Fd> watch_children();
void drain(int nonblocking_fd);

// Default dispositions and an empty mask, since both outlive exec.
void reset_signals();

// Makes descriptors[i] descriptor i, kept across exec, and closes all others.
Result<> arrange_descriptors(std::span<const int> descriptors);

// Returns the null-terminated array that exec takes. It points into `strings`, which must outlive
// it.
std::vector<char*> c_strings(const std::vector<std::string>& strings);

// The path of another of Carrel's programs. They are all installed in the same folder.
Result<std::string> sibling_program(std::string_view name);

// Starts a program in a session of its own, with only the given descriptors and variables.
Result<pid_t> spawn_program(const std::vector<std::string>& argv,
                            const std::vector<std::string>& variables,
                            std::span<const int> descriptors);

// "2026-01-31T09:30:00Z"
std::string format_time(int64_t unix_milliseconds);
// This process's whole environment, as NAME=VALUE.
std::vector<std::string> own_variables();
// Returns NAME=VALUE for each of `names` that is set.
std::vector<std::string> environment_variables(std::span<const char* const> names);

}  // namespace carrel

#pragma once

#include <chrono>

#include <map>
#include "model/policy/denial.h"
#include "model/policy/mounts.h"
#include "model/policy/network.h"

namespace carrel {

// Patterns for quiet denials, which are recorded but do not block a turn.
struct Quiet {
  std::vector<HostRule> hosts;
  // Globs, in which ** matches any number of folders. A relative glob matches at any depth.
  std::vector<std::string> paths;
  // Whether built_in_quiet() applies too.
  bool has_defaults = true;
  bool operator==(const Quiet&) const = default;

  // `pattern` is a glob if it has a slash, and otherwise a host.
  Result<> add(std::string_view pattern);
  bool covers_path(std::string_view path) const;
  // A port of zero stands for a DNS look-up.
  bool covers_place(const Address& place) const;
};

inline constexpr size_t kLargestMcpConfig = size_t{256} << 10U;

// All that a sandbox can reach outside itself.
struct Boundary {
  std::vector<HostMount> mounts;
  Network network;
  Quiet quiet;
  std::chrono::milliseconds approval_timeout = std::chrono::minutes(5);
  // The path of the environment's file. Empty unless that file is on the daemon's machine.
  std::string file;
  // The files that decide how its image is built, which are guarded as that file is.
  std::vector<std::string> build_files;
  // What --project has taken from its caller's variables.
  std::map<std::string, std::string> variables;
  // The texts of --mcp-config's files, by their paths.
  std::map<std::string, std::string> mcp_configs;
  // These are set only in a boundary that is in force. A throwaway has no conversation.
  bool has_authority = false;
  GitSettings git;
  std::string conversation;
  bool operator==(const Boundary&) const = default;
};

// What a flag such as --mount, `carrel allow` or an approval has added for one conversation.
struct Addition {
  // The numeric values are stored: add new members at the end.
  enum class Kind : uint8_t {
    mount,
    host,
    approved_host,
    approved_path,
    quiet,
    // A mount, as --project makes it.
    project,
    // The target is a path on the host, and the source is a Toolchain's name.
    toolchain,
    // The target is a name, and the source its value.
    variable,
    // A folder of the caller's PATH that was not brought in.
    left_out,
    // The target is a file's path on the host, and the source its text.
    mcp_config,
    last = mcp_config,
  };
  Kind kind = Kind::host;
  // An entry of `allow`, a quiet pattern, or a path in the sandbox. An approved folder's path ends
  // in a slash.
  std::string target;
  // The mount's path on the host. An approved path records it too, so that the approval does not
  // apply to another folder that is later mounted at the same target.
  std::string source;
  MountMode mode = MountMode::ro;
  bool operator==(const Addition&) const = default;
  CARREL_FIELDS(kind, target, source, mode)

  bool is_mount() const { return kind == Kind::mount || kind == Kind::project; }
  HostMount as_mount() const {
    return {.source = source, .target = target, .mode = mode, .is_project = kind == Kind::project};
  }
  bool is_approval() const { return kind == Kind::approved_host || kind == Kind::approved_path; }
  DenialKind denial_kind() const {
    return kind == Kind::host || kind == Kind::approved_host ? DenialKind::network
                                                             : DenialKind::path;
  }
};

// Returns `earlier` with `more` added. A mount replaces one with the same target, and the
// approvals within it. A project's variables replace the earlier ones.
Result<std::vector<Addition>> with_additions(std::vector<Addition> earlier,
                                             std::span<const Addition> more);
// Drops the added and approved hosts. A narrowing that shuts anything takes those back.
std::vector<Addition> without_hosts(std::vector<Addition> additions);
Result<Boundary> widened(Boundary boundary, std::span<const Addition> additions);

// Returns what approving a request would add, or nullopt if the boundary allows the target already.
Result<std::optional<Addition>> widening_for(const Boundary& in_force, DenialKind kind,
                                             std::string_view target);

// A port of zero stands for a DNS look-up.
Denial host_denial(const Boundary& boundary, const Address& place);
Denial request_denial(const Boundary& boundary, const Address& place, std::string_view method,
                      std::string_view path);
Denial special_file_denial(const Boundary& boundary, const std::string& path);
// `changes_folder` means that the act would make, remove or replace the path.
Denial path_denial(const Boundary& boundary, const std::string& path, bool changes_folder = true);
// The command that lets a conversation reach a host or a path.
std::string allow_command(std::string_view conversation, std::string_view target);

}  // namespace carrel

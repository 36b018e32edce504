#pragma once

#include <chrono>

#include "model/policy/denial.h"
#include "model/policy/mounts.h"
#include "model/policy/network.h"

namespace carrel {

// Denials that are recorded, and block nothing.
struct Quiet {
  std::vector<HostRule> hosts;
  // Globs, in which ** is any number of folders. One that is not absolute matches at any depth.
  std::vector<std::string> paths;
  // Whether built_in_quiet() applies too.
  bool has_defaults = true;
  bool operator==(const Quiet&) const = default;

  // `pattern` is a glob if it has a slash, and otherwise a host.
  Result<> add(std::string_view pattern);
  bool covers_path(std::string_view path) const;
  // A port of zero stands for a look-up.
  bool covers_place(const Address& place) const;
};

// All that a sandbox can reach outside itself.
struct Boundary {
  std::vector<HostMount> mounts;
  Network network;
  Quiet quiet;
  std::chrono::milliseconds approval_timeout = std::chrono::minutes(5);
  // The environment's file, if it is one on the daemon's machine.
  std::string file;
  bool operator==(const Boundary&) const = default;
};

// What --mount, --allow, --quiet-denial or an approval has added for one conversation.
struct Addition {
  // The numbers are stored: add new members at the end.
  enum class Kind : uint8_t { mount, host, approved_host, approved_path, quiet, last = quiet };
  Kind kind = Kind::host;
  // A host rule, a quiet pattern, or a path in the sandbox. That of an approved folder ends in a
  // slash.
  std::string target;
  // For an approved path too, so that it opens nothing in another folder mounted there later.
  std::string source;
  bool writable = false;
  bool operator==(const Addition&) const = default;
  CARREL_FIELDS(kind, target, source, writable)

  bool is_approval() const { return kind == Kind::approved_host || kind == Kind::approved_path; }
  DenialKind denial_kind() const {
    return kind == Kind::host || kind == Kind::approved_host ? DenialKind::network
                                                             : DenialKind::path;
  }
};

// A mount takes the place of an earlier one with its target, and of the approvals within that.
Result<std::vector<Addition>> with_additions(std::vector<Addition> earlier,
                                             std::span<const Addition> more);
// A narrowing that shuts anything takes back the hosts that were added before it.
std::vector<Addition> without_hosts(std::vector<Addition> additions);
Result<Boundary> widened(Boundary boundary, std::span<const Addition> additions);

// What approving a request would add. Nothing if the boundary allows it already.
Result<std::optional<Addition>> widening_for(const Boundary& in_force, DenialKind kind,
                                             std::string_view target);

// A port of zero stands for a look-up.
Denial host_denial(const Boundary& boundary, const Address& place);
Denial path_denial(const Boundary& boundary, const std::string& path);

}  // namespace carrel

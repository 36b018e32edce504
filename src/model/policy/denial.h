#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/base/result.h"

namespace carrel {

enum class DenialKind : uint8_t { network, path, tool, last = tool };

std::string_view denial_kind_name(DenialKind kind);
Result<DenialKind> parse_denial_kind(std::string_view name);

struct Denial {
  DenialKind kind = DenialKind::network;
  // A name that was looked up, HOST:PORT, a path in the sandbox, or a tool's name.
  std::string target;
  bool quiet = false;
  bool resolved = false;
  // The cause, and what would allow it.
  std::string remedy;
  uint64_t count = 1;
  // A request for access was denied, so a target without a port means the web's two.
  bool was_requested = false;
  // For a tool, a hash of the call's arguments: to approve another call does not resolve this one.
  std::string subject;
  CARREL_FIELDS(kind, target, quiet, resolved, remedy, count, was_requested, subject)

  bool blocks() const { return !quiet && !resolved; }
};

// Repeats fold into one. Beyond a limit, which quiet denials have apart so that they can crowd out
// no other, new targets are only counted.
struct Denials {
  std::vector<Denial> listed;
  uint64_t unlisted = 0;
  bool unlisted_block = false;
  // No denials: a sentence for each connection that was allowed, and did not work.
  std::vector<std::string> failures;
  // The provider's network may have denied more than is here.
  bool unobserved = false;
  CARREL_FIELDS(listed, unlisted, unlisted_block, failures, unobserved)

  // True if its target is new, and listed.
  bool add(const Denial& denial, size_t limit);
  // `target` is that of an approval, and `still_shut` the paths beneath it that stay guarded.
  void resolve(DenialKind kind, std::string_view target,
               std::span<const std::string> still_shut = {});
  void resolve_call(std::string_view tool, std::string_view subject);
  bool blocks() const;
  // "blocked: …", for the first few that block, and then the first few failures.
  std::vector<std::string> remarks() const;
};

inline constexpr std::string_view kUnobservedRemark =
    "note: this provider cannot observe what its network denies, so none of that is listed";

}  // namespace carrel

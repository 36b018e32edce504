#pragma once

#include <span>
#include <string>
#include <vector>

#include "lib/base/result.h"

namespace carrel {

enum class DenialKind : uint8_t { network, path, tool, last = tool };

std::string_view denial_kind_name(DenialKind kind);
Result<DenialKind> parse_denial_kind(std::string_view name);

// A target that the boundary denied, and how many times.
struct Denial {
  DenialKind kind = DenialKind::network;
  // A name that was looked up, HOST:PORT, METHOD HOST/PATH, a path in the sandbox, or a tool's
  // name.
  std::string target;
  bool quiet = false;
  bool resolved = false;
  // Tells the user why the target was denied, and what would allow it.
  std::string remedy;
  uint64_t count = 1;
  // True if a request for access was denied. A target without a port then means ports 80 and 443,
  // and not a look-up.
  bool was_requested = false;
  // For a tool, a hash of the call's arguments, so that approving another call does not resolve
  // this denial.
  std::string subject;
  CARREL_FIELDS(kind, target, quiet, resolved, remedy, count, was_requested, subject)

  bool blocks() const { return !quiet && !resolved; }
};

// A bounded list of denials, in which repeats are merged. Beyond the limit, new targets are only
// counted. Quiet denials have a separate limit, so that they cannot crowd out the others.
struct Denials {
  std::vector<Denial> listed;
  uint64_t unlisted = 0;
  bool unlisted_block = false;
  // One sentence for each connection that was allowed but failed, or went without a credential.
  // These are not denials.
  std::vector<std::string> failures;
  // True if the provider's network may have denied more than is listed.
  bool unobserved = false;
  CARREL_FIELDS(listed, unlisted, unlisted_block, failures, unobserved)

  // Returns true if the denial was newly listed, or if it repeats one that had been resolved.
  bool add(const Denial& denial, size_t limit);
  // Marks the denials that an approval of `target` covers as resolved. `still_shut` lists the paths
  // beneath `target` that stay guarded.
  void resolve(DenialKind kind, std::string_view target,
               std::span<const std::string> still_shut = {});
  // For an approval that has been taken back.
  void unresolve(DenialKind kind, std::string_view target);
  void resolve_call(std::string_view tool, std::string_view subject);
  bool blocks() const;
  // Returns a "blocked: …" line for each of the first few blocking denials, then the first few
  // failures.
  std::vector<std::string> remarks() const;
};

inline constexpr std::string_view kUnobservedRemark =
    "note: this provider cannot observe what its network denies, so none of that is listed";

}  // namespace carrel

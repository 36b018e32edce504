#pragma once

#include <functional>
#include <map>
#include <set>

#include "overlays/overlay.h"
#include "programs/content/git/ignore_files.h"

namespace carrel::git {

// Says which paths of an overlay git ignores, by the .gitignore files that the sandbox sees. Where
// the sandbox has deleted one, the host's still counts.
class IgnoreRules {
 public:
  // `scratch` is a folder to make, which the caller deletes. `read_own_index` gives the sandbox's
  // index of the repository around the source, if it has written one.
  using IndexReader = std::function<std::optional<std::string>()>;
  IgnoreRules(const overlays::Overlay& overlay, std::string scratch, IndexReader read_own_index)
      : overlay_(overlay),
        scratch_(std::move(scratch)),
        read_own_index_(std::move(read_own_index)) {}

  // If the path is ignored: its leading part that a rule names. A tracked file is never ignored.
  Result<std::optional<std::string>> ignored_part(const std::string& path, bool is_folder);

 private:
  // Stands for one of the repositories in or around the source.
  struct StandIn {
    Location location;
    IgnoreFiles rules;
    std::optional<Result<Index>> index;
  };
  // What holds within one folder of the overlay.
  struct Scope {
    StandIn* stand_in = nullptr;
    // From the top of the repository.
    std::string path;
    std::optional<std::string> ignored_part;
  };

  Result<StandIn*> make_stand_in(const Location& location);
  Result<const Scope*> scope_of(const std::string& folder);
  static bool matches(const Scope& scope, const std::string& name, bool is_folder);
  static bool is_tracked(StandIn& stand_in, const std::string& path, bool is_on_host);
  bool is_tracked_in_sandbox(const StandIn& stand_in, const std::string& path);

  const overlays::Overlay& overlay_;
  std::string scratch_;
  // Empty once it has been called.
  IndexReader read_own_index_;
  Index own_index_;
  std::vector<std::unique_ptr<StandIn>> stand_ins_;
  std::map<std::string, Scope> scopes_;
};

}  // namespace carrel::git

#pragma once

#include <map>

#include "store/store.h"

namespace carrel {

// An environment that a call asked for.
struct ChosenEnvironment {
  std::shared_ptr<const Environment> environment;
  // Set when it came from a file that differs from the stored revision, or may.
  std::optional<store::NewRevision> revision;
};

// Turns a name or a file into an environment. Stored ones are cached, so the call to a live sandbox
// needs neither the database nor the parser.
class Environments {
 public:
  explicit Environments(store::Store& store) : store_(store) {}

  // `fallback` is the name to use when the caller chose nothing.
  Task<Result<ChosenEnvironment>> resolve(EnvironmentChoice choice, std::string fallback);

  // Call this once the revision has been stored.
  void remember(const ChosenEnvironment& chosen);

  // For a caller that holds a copy of a file for long, and must not undo revisions made since.
  bool revised_since(const std::string& name, Clock::time_point time) const;

 private:
  struct Stored {
    EnvironmentFile file;
    std::shared_ptr<const Environment> environment;
    Clock::time_point revised;
  };
  Result<ChosenEnvironment> from_file(const EnvironmentFile& file) const;

  store::Store& store_;
  std::shared_ptr<const Environment> default_ = std::make_shared<Environment>();
  std::map<std::string, Stored> stored_;
};

}  // namespace carrel

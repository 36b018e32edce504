#pragma once

#include <map>
#include <memory>

#include "content/images.h"
#include "providers/provider.h"
#include "store/store.h"

namespace carrel {

// An environment that a call asked for.
struct ChosenEnvironment {
  std::shared_ptr<const Environment> environment;
  // Set when it came from a file that differs from the stored revision, or may.
  std::optional<store::NewRevision> revision;
};

struct EnvironmentView {
  std::shared_ptr<const Environment> environment;
  // Its number is 0 for the built-in environment, and for a file that was only checked. The file
  // is empty for a caller who is no admin.
  store::Revision revision;
  // Why no sandbox can be made from it now.
  std::optional<Error> problem;
  std::shared_ptr<const Image> image;
};

// Stored environments, and the turning of a name or a file into one. They are cached, so the call
// to a live sandbox needs neither the database nor the parser.
class Environments {
 public:
  Environments(Loop& loop, store::Store& store, const Images& images, const Provider& provider)
      : store_(store), images_(images), provider_(provider), changing_(loop) {}

  // `fallback` is the name to use when the caller chose nothing.
  Task<Result<ChosenEnvironment>> resolve(const Authority* who, EnvironmentChoice choice,
                                          std::string fallback);
  // Call this once the revision has been stored.
  void remember(const ChosenEnvironment& chosen);
  // For a caller that holds a copy of a file for long, and must not undo revisions made since.
  bool revised_since(const std::string& name, Clock::time_point time) const;

  // Refuses what could not make a sandbox. With no `name`, the file gives it.
  Result<EnvironmentView> check(const Authority& who, const EnvironmentFile& file,
                                const std::string& name) const;
  Task<Result<EnvironmentView>> apply(const Authority* who, EnvironmentFile file, std::string name);
  Task<Result<EnvironmentView>> find(const Authority* who, std::string name);
  // Those that the caller may use, by name.
  Task<Result<std::vector<EnvironmentView>>> list(const Authority* who);
  // Refuses one that is in use. Removing `default` brings back the built-in one.
  Task<Result<>> remove(const Authority* who, std::string name);

 private:
  struct Stored {
    // Empty unless naming this file with -e would give this environment.
    EnvironmentFile file;
    std::shared_ptr<const Environment> environment;
    Clock::time_point revised;
  };

  Result<ChosenEnvironment> from_file(const EnvironmentFile& file) const;
  EnvironmentView view_of(const Authority& who, store::Revision revision) const;

  store::Store& store_;
  const Images& images_;
  const Provider& provider_;
  std::map<std::string, Stored> stored_;
  Mutex changing_;
};

}  // namespace carrel

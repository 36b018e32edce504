#pragma once

#include <map>
#include <memory>

#include "backends/interface/runtime.h"
#include "egress/secrets.h"
#include "lib/base/lendable.h"
#include "services/environments/environment_queries.h"
#include "storage/bundles.h"
#include "storage/images.h"

namespace carrel {

// An environment that a call asked for.
struct ChosenEnvironment {
  std::shared_ptr<const Environment> environment;
  // Set when the environment came from a file that may differ from the stored revision.
  std::optional<db::NewRevision> revision;
};

struct EnvironmentView {
  std::shared_ptr<const Environment> environment;
  // The revision's number is 0 for the built-in environment, and for a file that was only checked.
  // Its file is empty unless the caller is an admin.
  db::Revision revision;
  // Why no sandbox can be made from the environment now.
  std::optional<Error> problem;
  std::shared_ptr<const Image> image;
  // Warnings about risky settings. Only an admin gets them, since they name paths of the host.
  std::vector<std::string> warnings;
  // For an admin, if there are presets: the network with the mirrors of the daemon's user.
  std::optional<Network> own_network;
  // With the machine's defaults.
  Limits limits;
  // Set by examine_bundles().
  std::optional<ResolvedBundles> bundles;
};

// Keeps the stored environments, and resolves a name or a file to an environment. They are cached,
// so a call to a live sandbox needs neither the database nor the parser.
class Environments {
 public:
  Environments(Loop& loop, db::Executor& database, const Images& images, Bundles& bundles,
               Runtime& runtime, const Secrets& secrets)
      : loop_(loop),
        queries_(database),
        images_(images),
        bundles_(bundles),
        runtime_(runtime),
        secrets_(secrets),
        changing_(loop) {}

  // `fallback` is the name to use when the caller chose nothing.
  Task<Result<ChosenEnvironment>> resolve(const Authority* who, EnvironmentChoice choice,
                                          std::string fallback);
  // Call this once the revision has been stored.
  Task<> remember(ChosenEnvironment chosen);
  // Call this after another node has stored a revision of the environment, or removed it.
  Task<Result<>> reload(std::string name);
  // Null if none is cached.
  std::shared_ptr<const Environment> newest(const std::string& name) const;
  // The follower is called with each new revision, and the call that stored the revision waits for
  // it.
  using Follower = std::function<Task<>(std::shared_ptr<const Environment>)>;
  void on_revision(Follower follower) { follower_ = std::move(follower); }
  // For a caller that holds a copy of a file for long, and must not undo revisions made since.
  bool revised_since(const std::string& name, Clock::time_point time) const;

  // Refuses a file from which no sandbox could be made. If `name` is empty, the name comes from the
  // file.
  Task<Result<EnvironmentView>> check(const Authority* who, EnvironmentFile file, std::string name);
  Task<Result<EnvironmentView>> apply(const Authority* who, EnvironmentFile file, std::string name);
  Task<Result<EnvironmentView>> find(const Authority* who, std::string name);
  // Looks the view's bundles up in the bundle store. A bundle that is unavailable now is only a
  // warning.
  Task<Result<>> examine_bundles(EnvironmentView* view);
  // The environments that the caller may use, sorted by name.
  Task<Result<std::vector<EnvironmentView>>> list(const Authority* who);
  // Refuses an environment that is in use. Removing `default` brings back the built-in environment.
  Task<Result<>> remove(const Authority* who, std::string name);

 private:
  struct Stored {
    // Empty unless naming this file with -e would give this environment.
    EnvironmentFile file;
    Lendable<const Environment> environment;
    Clock::time_point revised;
  };

  Result<ChosenEnvironment> from_file(const EnvironmentFile& file) const;
  Task<EnvironmentView> view_of(const Authority* who, db::Revision revision);

  Loop& loop_;
  db::EnvironmentQueries queries_;
  const Images& images_;
  Bundles& bundles_;
  Runtime& runtime_;
  const Secrets& secrets_;
  Follower follower_;
  std::map<std::string, Stored> stored_;
  Mutex changing_;
};

}  // namespace carrel

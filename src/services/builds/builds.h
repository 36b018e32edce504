#pragma once

#include "services/builds/build_history.h"
#include "services/builds/step_runner.h"

namespace carrel::builds {

// Builds images from Dockerfiles, and exports them. Each call needs an admin.
class Builds {
 public:
  explicit Builds(ConversationServices& services)
      : services_(services), caches_(services.deps.loop) {}

  // What the caller should pull or build before it uses the target. Nothing, for any other caller.
  Task<ImageNeed> need_of(Who who, Target target);

  Result<BuildNeeds> plan(const Authority& who, const BuildRequest& request) const;
  // `context` yields a folder, in the format of protocol/tree.h. `output` may be null.
  Task<Result<NamedImage>> build(Who who, BuildRequest request, std::shared_ptr<Fd> context,
                                 BuildOutput output, Cancellation* cancellation);

  // Only an admin may be shown this.
  const BuildHistory& history() const { return history_; }

  // Writes an OCI archive to `file`.
  Task<Result<>> export_to(Who who, std::string name, std::shared_ptr<Fd> file,
                           Cancellation* cancellation);

  // Empties the cache mounts, unless a build is running.
  Task<Result<>> drop_caches();

 private:
  Task<Result<NamedImage>> build_in(std::string draft, StepRunner::Parts parts,
                                    std::shared_ptr<Fd> context);
  Task<Result<>> remove_folder(std::string path);

  ConversationServices& services_;
  Mutex caches_;
  size_t running_ = 0;
  BuildHistory history_;
};

}  // namespace carrel::builds

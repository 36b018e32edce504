#pragma once

#include "model/environment/build_request.h"
#include "services/conversations/conversation_services.h"

namespace carrel::builds {

// Gives the caller of a build its progress, and the output of its steps.
using BuildOutput = std::function<Task<>(std::string text)>;

// A command of a build, with all that decides its result.
struct RunStep {
  Image parent;
  Command command;
  Account user;
  std::vector<BuildMount> mounts;
  bool has_network = true;
};

// Makes the layers of one build, or finds them in the cache. They are safe from `gc` while it
// lasts.
class StepRunner {
 public:
  struct Parts {
    ConversationServices& services;
    const BuildRequest& request;
    const Authority& who;
    // Only its network and its limits count.
    std::shared_ptr<const Environment> environment;
    BuildOutput output;
    Cancellation& cancellation;
    // Held while a step uses a cache that it does not share.
    Mutex& caches;
    // The caller sees none of the output, so an error quotes its end.
    bool is_quiet = false;
  };
  explicit StepRunner(Parts parts) : parts_(std::move(parts)) {}

  Task<Result<Image>> run(RunStep step);
  // `source` stands for the content of the call's folders.
  Task<Result<Image>> copy(wire::CopyFiles call, std::string source);
  // Fetches a file as the call's one source, under the build's network rules.
  Task<Result<Image>> download(wire::CopyFiles call, std::string url, std::string checksum);

  void hold(std::shared_ptr<const Image> image) { held_.push_back(std::move(image)); }
  // Whether a step has come from the cache, and none has run, since this was last called.
  bool take_was_cached() { return std::exchange(was_cached_, std::nullopt).value_or(false); }

 private:
  Task<std::optional<Image>> find_cached(std::string name);
  Task<Result<Image>> store(std::string name, ContentJob job);
  // Returns the sandbox, in which nothing runs any more.
  Task<Result<std::shared_ptr<SandboxHandle>>> execute(const RunStep* step);

  Parts parts_;
  std::vector<std::shared_ptr<const Image>> held_;
  std::optional<bool> was_cached_;
};

}  // namespace carrel::builds

#include "api/mcp/workspace.h"

namespace carrel::api::mcp {

Workspace::Workspace(Loop& loop, Conversations& conversations, Target target)
    : conversations_(conversations), target_(std::move(target)), acquiring_(loop) {
  // The client may be resuming a transcript that describes the files of an earlier connection.
  if (!target_.conversation) {
    news_.emplace_back(
        "This connection's sandbox is new and empty. Files, packages and processes from any "
        "earlier "
        "session are not here, whatever the transcript says.");
  }
}

Task<Result<SandboxFacts>> Workspace::facts() {
  Result<SandboxFacts> facts = co_await conversations_.describe(target_);
  // Our copy of the file dates from the start of the connection, perhaps hours ago.
  if (facts && target_.conversation &&
      std::holds_alternative<EnvironmentFile>(target_.environment) &&
      conversations_.environments().revised_since(facts->environment.name, connected_)) {
    target_.environment = facts->environment.name;
    facts = co_await conversations_.describe(target_);
  }
  if (facts && own_ && own_->alive()) {
    facts->state = ConversationState::running;
    facts->generation = own_->generation();
    facts->environment = own_->environment();
  }
  co_return facts;
}

Task<Result<std::shared_ptr<Sandbox>>> Workspace::sandbox() {
  const Mutex::Lock lock = co_await acquiring_.lock();
  if (own_ && own_->alive()) co_return own_;
  CARREL_CO_TRY(std::shared_ptr<Sandbox> sandbox, co_await conversations_.acquire(target_));
  notice_change(*sandbox);
  if (target_.conversation) {
    // Our copy of the file is stored now. Sending it again would undo later revisions.
    target_.environment = sandbox->environment().name;
  } else {
    own_ = sandbox;
  }
  co_return sandbox;
}

void Workspace::notice_change(const Sandbox& sandbox) {
  if (!disk_.empty() && disk_ != sandbox.disk()) {
    directory_ = kWorkspace;
    news_.emplace_back(
        "The earlier sandbox is gone, and this one is new and empty. Earlier files and packages "
        "are "
        "gone whatever the transcript says: check before relying on them, and tell the user.");
  } else if (!disk_.empty() && generation_ != sandbox.generation()) {
    news_.emplace_back(
        "The sandbox was restarted. Its files are kept, but background processes and the contents "
        "of /tmp are gone: start again whatever you need.");
  }
  disk_ = sandbox.disk();
  generation_ = sandbox.generation();
}

}  // namespace carrel::api::mcp

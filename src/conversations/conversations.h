#pragma once

#include <map>
#include <set>

#include "conversations/agenda.h"
#include "conversations/environments.h"
#include "conversations/sandbox.h"
#include "core/description.h"

namespace carrel {

struct ConversationView {
  Conversation stored;
  ConversationState state = ConversationState::empty;
};

// The only way to a sandbox, for every door.
class Conversations {
 public:
  // Zero for `most_sandboxes` means no limit.
  Conversations(Loop& loop, store::Store& store, Provider& provider, size_t most_sandboxes);

  // Finishes what a crash left undone, and starts the reaper.
  Task<> open(std::vector<Conversation> stored);

  // Checks the whole target, and only then finds, wakes or makes its sandbox. One without a
  // conversation lasts until the caller drops it; one with a conversation is busy until then.
  Task<Result<std::shared_ptr<Sandbox>>> acquire(Target target);

  // Makes the same checks as acquire(), and says what it would give, without starting a sandbox.
  Task<Result<SandboxFacts>> describe(Target target);

  Task<Result<ConversationView>> find(std::string id);
  Task<Result<std::vector<ConversationView>>> list();
  Task<Result<>> sleep(std::string id);
  Task<Result<>> reset(std::string id);
  // Ends its processes, and deletes its files and its row.
  Task<Result<>> remove(std::string id);

  // Reading consumes nothing.
  Task<Result<std::vector<Notice>>> notices(std::string id, Audience audience);
  Task<Result<>> acknowledge(std::string id, std::vector<Notice> delivered);

  // Sandboxes that callers have, not those in a pool.
  size_t live() const;
  const Environments& environments() const { return environments_; }
  Provider& provider() { return provider_; }

  // Call this at a steady interval, to end sandboxes whose guests hang.
  void check_pulses();
  // Ends every sandbox, and refuses new ones.
  Task<> close();

 private:
  // A conversation that is in use or has a sandbox. Whoever changes it holds its mutex.
  struct Slot {
    explicit Slot(Loop& loop) : mutex(loop) {}
    Mutex mutex;
    std::optional<Conversation> stored;
    std::shared_ptr<Sandbox> sandbox;
    size_t callers = 0;
    bool running() const { return sandbox && sandbox->alive(); }
    bool busy() const { return sandbox && callers > 0; }
  };
  class Turn;

  Task<Result<Turn>> take_turn(std::string id);
  Task<Result<Turn>> take_turn_of_existing(std::string id);
  std::shared_ptr<Sandbox> lend(const std::string& id);
  Task<Result<ChosenEnvironment>> choose(EnvironmentChoice choice, const Conversation* existing);
  Task<Result<std::shared_ptr<Sandbox>>> start(std::shared_ptr<const Environment> environment,
                                               Keep keep, std::string disk, int64_t generation);
  Task<Result<>> wake(Slot* slot, std::string id, ChosenEnvironment chosen);
  ConversationState state_of(const Conversation& conversation) const;

  // In losses.cpp. A `cause` completes a notice's "because".
  Task<Result<>> store_change(Slot* slot, Conversation next);
  Task<Result<>> remove_disk(std::string disk);
  Task<Result<>> put_to_sleep(Slot* slot, std::string cause);
  Task<Result<>> wipe(Slot* slot, std::string cause);
  bool is_full() const { return most_sandboxes_ > 0 && live() + starting_ >= most_sandboxes_; }
  // On success, the caller has been added to `starting_`.
  Task<Result<>> make_room();
  // Has the reaper look by the first deadline that it would have, if left idle in that state.
  void schedule(const Conversation& conversation, ConversationState state);
  Task<Result<>> reap(std::string id);
  Task<> reap_all_due();
  Task<> keep_reaping();

  Loop& loop_;
  store::Store& store_;
  Provider& provider_;
  size_t most_sandboxes_;
  Environments environments_;
  Agenda agenda_;
  std::map<std::string, std::shared_ptr<Slot>> slots_;
  std::set<Sandbox*> sandboxes_;
  size_t starting_ = 0;
  bool closed_ = false;
};

}  // namespace carrel

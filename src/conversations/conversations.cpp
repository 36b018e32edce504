#include "conversations/conversations.h"

#include "base/scope.h"
#include "base/text.h"
#include "conversations/turn.h"
#include "loop/log.h"

namespace carrel {
namespace {

std::unexpected<Error> no_such_conversation(const std::string& id) {
  return fail(Code::not_found, concat("there is no conversation ", quote(id)),
              "`carrel ls` lists them");
}

std::unexpected<Error> stopping() {
  return fail(Code::daemon_unavailable, "the daemon is stopping", "nothing was run; try again");
}

}  // namespace

Conversations::Conversations(Loop& loop, store::Store& store, Provider& provider,
                             size_t most_sandboxes)
    : loop_(loop),
      store_(store),
      provider_(provider),
      most_sandboxes_(most_sandboxes),
      environments_(store),
      agenda_(loop) {}

Task<Result<Conversations::Turn>> Conversations::take_turn(std::string id) {
  CARREL_CO_CHECK(ConversationId::parse(id));
  std::shared_ptr<Slot>& entry = slots_[id];
  if (!entry) entry = std::make_shared<Slot>(loop_);
  std::shared_ptr<Slot> slot = entry;
  Mutex::Lock lock = co_await slot->mutex.lock();
  Turn turn(*this, id, std::move(slot), std::move(lock));
  std::optional<Conversation>& stored = turn.slot().stored;
  if (!stored) {
    CARREL_CO_TRY(stored, co_await store_.find_conversation(id));
    // Uses are stored only when a sandbox ends. After a crash, err on the side of keeping the
    // files.
    if (stored && stored->awake) stored->last_active_ms = unix_milliseconds();
  }
  if (stored && stored->awake && !turn.slot().running()) {
    const std::string cause =
        closed_ ? "the daemon was stopped" : "it, or the daemon, ended unexpectedly";
    // Not fatal, so that a conversation can be removed from a full disk. wake() insists on it.
    const Result<> told = co_await put_to_sleep(&turn.slot(), cause);
    if (!told) log_error(told.error().message);
  }
  co_return turn;
}

Task<Result<Conversations::Turn>> Conversations::take_turn_of_existing(std::string id) {
  CARREL_CO_TRY(Turn turn, co_await take_turn(id));
  if (turn.stored() == nullptr) co_return no_such_conversation(id);
  co_return turn;
}

std::shared_ptr<Sandbox> Conversations::lend(const std::string& id) {
  const std::shared_ptr<Slot>& slot = slots_.at(id);
  ++slot->callers;
  const auto give_back = [this, weak = std::weak_ptr(slot), sandbox = slot->sandbox](Sandbox*) {
    const std::shared_ptr<Slot> same = weak.lock();
    if (!same) return;
    --same->callers;
    if (!same->stored) return;
    same->stored->last_active_ms = unix_milliseconds();
    schedule(*same->stored, ConversationState::running);
  };
  return {slot->sandbox.get(), give_back};
}

Task<Result<ChosenEnvironment>> Conversations::choose(EnvironmentChoice choice,
                                                      const Conversation* existing) {
  std::string fallback =
      existing != nullptr ? existing->environment : std::string(kDefaultEnvironment);
  CARREL_CO_TRY(ChosenEnvironment chosen,
                co_await environments_.resolve(std::move(choice), fallback));
  if (existing != nullptr && chosen.environment->name != existing->environment) {
    co_return fail(Code::environment_mismatch,
                   concat("the conversation ", quote(existing->id), " began in the environment ",
                          quote(existing->environment), ", not ", quote(chosen.environment->name)),
                   "leave out -e (and CARREL_ENV), or use another conversation");
  }
  CARREL_CO_CHECK(provider_.check(*chosen.environment));
  co_return chosen;
}

Task<Result<std::shared_ptr<Sandbox>>> Conversations::start(
    std::shared_ptr<const Environment> environment, Keep keep, std::string disk,
    int64_t generation) {
  if (closed_) co_return stopping();
  CARREL_CO_CHECK(co_await make_room());
  const AtExit started([this] { --starting_; });
  CARREL_CO_TRY(std::unique_ptr<Machine> machine, co_await provider_.start(keep, std::move(disk)));
  CARREL_CO_TRY(std::unique_ptr<Sandbox> made,
                co_await Sandbox::connect(&loop_, std::move(machine), generation));
  Result<> ready = co_await made->adopt(std::move(environment));
  if (ready && closed_) ready = stopping();
  if (!ready) {
    // The next attempt must not mount this disk while this sandbox still has it.
    co_await made->end("it could not be set up");
    co_return std::unexpected(ready.error());
  }
  sandboxes_.insert(made.get());
  co_return std::shared_ptr<Sandbox>(made.release(), [this](Sandbox* sandbox) {
    sandboxes_.erase(sandbox);
    delete sandbox;
  });
}

Task<Result<>> Conversations::wake(Slot* slot, std::string id, ChosenEnvironment chosen) {
  CARREL_CO_CHECK(co_await put_to_sleep(slot, "it ended unexpectedly"));
  const Environment& environment = *chosen.environment;
  Conversation next = slot->stored.value_or(Conversation{.id = std::move(id),
                                                         .environment = environment.name,
                                                         .provider = environment.provider,
                                                         .image = environment.image,
                                                         .created_ms = unix_milliseconds()});
  ++next.generation;
  CARREL_CO_TRY(auto sandbox,
                co_await start(chosen.environment, Keep::keep, next.disk, next.generation));
  // The row comes after the sandbox and before any command, so a failure of either leaves nothing.
  next.disk = sandbox->disk();
  next.awake = true;
  next.lifetime = environment.lifetime;
  next.last_active_ms = unix_milliseconds();
  Result<> saved = co_await store_.save(next, chosen.revision);
  if (saved) {
    sandbox->machine_->keep_disk();
    slot->stored = std::move(next);
    environments_.remember(chosen);
    if (closed_) saved = stopping();
  }
  if (!saved) {
    co_await sandbox->end("it could not be recorded");
    co_return saved;
  }
  slot->sandbox = std::move(sandbox);
  co_return Result<>();
}

Task<Result<std::shared_ptr<Sandbox>>> Conversations::acquire(Target target) {
  if (!target.conversation) {
    CARREL_CO_TRY(const auto chosen, co_await choose(std::move(target.environment), nullptr));
    co_return co_await start(chosen.environment, Keep::discard, "", 1);
  }
  CARREL_CO_TRY(const Turn turn, co_await take_turn(*target.conversation));
  CARREL_CO_TRY(const auto chosen, co_await choose(std::move(target.environment), turn.stored()));
  if (!turn.slot().running()) {
    CARREL_CO_CHECK(co_await wake(&turn.slot(), *target.conversation, chosen));
    co_return lend(*target.conversation);
  }
  CARREL_CO_CHECK(co_await turn.slot().sandbox->adopt(chosen.environment));
  turn.slot().stored->lifetime = chosen.environment->lifetime;
  if (chosen.revision) {
    CARREL_CO_CHECK(co_await store_.save(*turn.stored(), chosen.revision));
    environments_.remember(chosen);
  }
  co_return lend(*target.conversation);
}

Task<Result<SandboxFacts>> Conversations::describe(Target target) {
  SandboxFacts facts{.conversation = target.conversation};
  if (!target.conversation) {
    CARREL_CO_TRY(const auto chosen, co_await choose(std::move(target.environment), nullptr));
    facts.environment = *chosen.environment;
    co_return facts;
  }
  CARREL_CO_TRY(const Turn turn, co_await take_turn(*target.conversation));
  CARREL_CO_TRY(const auto chosen, co_await choose(std::move(target.environment), turn.stored()));
  facts.environment = *chosen.environment;
  if (turn.stored() == nullptr) co_return facts;
  facts.state = state_of(*turn.stored());
  facts.generation = turn.stored()->generation;
  if (facts.state == ConversationState::running) {
    // Only limits that hold may be reported, so a stored revision is put in force now. If that
    // fails, the next command says why.
    const std::shared_ptr<Sandbox> running = turn.slot().sandbox;
    if (!chosen.revision) std::ignore = co_await running->adopt(chosen.environment);
    facts.environment.limits = running->environment().limits;
  }
  co_return facts;
}

ConversationState Conversations::state_of(const Conversation& conversation) const {
  const auto found = slots_.find(conversation.id);
  if (found != slots_.end() && found->second->running()) return ConversationState::running;
  return conversation.disk.empty() ? ConversationState::empty : ConversationState::asleep;
}

Task<Result<ConversationView>> Conversations::find(std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn_of_existing(std::move(id)));
  co_return ConversationView{*turn.stored(), state_of(*turn.stored())};
}

Task<Result<std::vector<ConversationView>>> Conversations::list() {
  CARREL_CO_TRY(const std::vector<Conversation> all, co_await store_.list_conversations());
  std::vector<ConversationView> views;
  views.reserve(all.size());
  for (const Conversation& each : all) views.push_back({each, state_of(each)});
  co_return views;
}

size_t Conversations::live() const {
  return static_cast<size_t>(std::ranges::count_if(sandboxes_, &Sandbox::alive));
}

void Conversations::check_pulses() {
  for (const Sandbox* sandbox : sandboxes_) sandbox->link_->check_pulse();
}

}  // namespace carrel

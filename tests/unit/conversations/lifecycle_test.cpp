// Conversations' states and races, on a backend that starts nothing.
#include <unistd.h>

#include "../support.h"
#include "fake_backend.h"
#include "lib/async/catching.h"
#include "services/conversations/conversation_services.h"

namespace carrel {
namespace {

using Handle = Result<std::shared_ptr<SandboxHandle>>;

template <class T>
Task<> succeed(Task<Result<T>> task) {
  const Result<T> result = co_await std::move(task);
  EXPECT_EQ(outcome(result), "ok");
}

FakeMachine& machine_of(const Handle& handle) {
  return dynamic_cast<FakeMachine&>(must(handle)->guest()->machine());
}

struct World {
  Task<Handle> acquire(std::string id, Conversations::Use use = Conversations::Use::shell) {
    Target target{.conversation = std::move(id)};
    if (!environment.empty()) target.environment = EnvironmentFile{"/test.toml", environment};
    return core.conversations.acquire(&owner, std::move(target), use);
  }
  Task<> acquire_into(std::string id, Handle* handle) { *handle = co_await acquire(id); }
  Task<> make_asleep(std::string id) {
    co_await succeed(acquire(id));
    co_await succeed(core.conversations.sleep(&owner, id));
  }
  // The state and the reasons of the user's notices, or else the error's code.
  Task<std::string> state_of(std::string id) {
    const auto view = co_await core.conversations.find(&owner, id);
    if (!view) co_return std::string(code_name(view.error().code));
    std::string state(state_name(view->state));
    for (const Notice& notice : view->stored.notices) {
      if (notice.audience == Audience::user) state += concat(" ", reason_name(notice.reason));
    }
    co_return state;
  }
  Task<> run(Task<> (*test)(World*)) {
    co_await succeed(core.open());
    co_await succeed(catching(test(this)));
    co_await core.close();
    egress.close();
    event_log.flush();
  }

  TemporaryFolder folder;
  Loop loop;
  db::Executor database{loop, must(db::open_database(folder / "carrel.db"))};
  Metrics metrics;
  EventLog event_log{loop, database, metrics};
  Secrets secrets{loop, database, folder / "key"};
  EgressContext egress{loop, database, secrets};
  HttpClient http_client{egress};
  BlobSharing alone;
  Images images{loop, database, folder / "images", alone, [](const Image&) {}};
  Bundles bundles{egress, http_client, database, folder / "bundles", alone, [](const Bundle&) {}};
  FakeBackend backend{loop};
  Environments environments{loop, database, images, bundles, backend, secrets};
  Placement placement{"node"};
  ConversationServices core{{loop, database, backend, backend, environments, images, bundles,
                             event_log, metrics, egress, placement}};
  Authority owner = owner_authority();
  // The text of the file that acquire() names, unless it is empty.
  std::string environment;
};

void run_in_world(Task<> (*test)(World*)) {
  // A wrong wait shows as a hang, which this turns into a failure.
  ::alarm(60);
  World world;
  world.loop.run(world.run(test));
  ::alarm(0);
}

// A TEST whose body is a coroutine, with the World as `w`.
#define LIFECYCLE_TEST(name, function)              \
  Task<> function(World* w);                        \
  TEST(Lifecycle, name) { run_in_world(function); } \
  Task<> function(World* w)

LIFECYCLE_TEST(RacingCallersShareOneSandbox, racing_callers_share_one_sandbox) {
  w->backend.starting.shut();
  Handle first;
  Handle second;
  const SideTask one(w->loop, w->acquire_into("a", &first));
  const SideTask two(w->loop, w->acquire_into("a", &second));
  co_await w->backend.starting.reached();
  w->backend.starting.open();
  co_await one.join();
  co_await two.join();
  EXPECT_EQ(must(first)->guest(), must(second)->guest());
  EXPECT_EQ(w->backend.starts, 1U);
}

LIFECYCLE_TEST(AFailedStartLeavesNothing, a_failed_start_leaves_nothing) {
  w->backend.refusal = Error{Code::provider_unavailable, "no kernel"};
  const Handle refused = co_await w->acquire("a");
  EXPECT_THAT(outcome(refused), HasSubstr("no kernel"));
  const std::string state = co_await w->state_of("a");
  EXPECT_EQ(state, "not_found");
  EXPECT_TRUE(w->core.registry.entries().empty());
}

LIFECYCLE_TEST(AFailedWakeLeavesItAsleepWithItsFiles,
               a_failed_wake_leaves_it_asleep_with_its_files) {
  co_await w->make_asleep("a");
  w->backend.refusal = Error{Code::provider_unavailable, "no kernel"};
  const Handle refused = co_await w->acquire("a");
  EXPECT_FALSE(refused);
  const std::string state = co_await w->state_of("a");
  EXPECT_EQ(state, "asleep sandbox_restarted");
  EXPECT_EQ(w->backend.disks.size(), 1U);
}

LIFECYCLE_TEST(AReadWaitsForNeitherACopyNorAStart, a_read_waits_for_neither_a_copy_nor_a_start) {
  co_await w->make_asleep("a");
  w->backend.copying.shut();
  const SideTask copying(w->loop, succeed(w->core.snapshots.create(&w->owner, "a", "early")));
  co_await w->backend.copying.reached();
  std::string state = co_await w->state_of("a");
  EXPECT_EQ(state, "asleep sandbox_restarted");
  w->backend.copying.open();
  co_await copying.join();

  w->backend.starting.shut();
  const SideTask waking(w->loop, succeed(w->acquire("a")));
  co_await w->backend.starting.reached();
  state = co_await w->state_of("a");
  EXPECT_EQ(state, "asleep sandbox_restarted");
  w->backend.starting.open();
  co_await waking.join();
}

LIFECYCLE_TEST(AReadFindsTheLossOfASandboxThatDied, a_read_finds_the_loss_of_a_sandbox_that_died) {
  const Handle handle = co_await w->acquire("a");
  must(handle)->guest()->link().end("it crashed");
  const std::string state = co_await w->state_of("a");
  EXPECT_EQ(state, "asleep sandbox_restarted");
}

LIFECYCLE_TEST(ARemovalDuringAStartWaitsAndLeavesNothing,
               a_removal_during_a_start_waits_and_leaves_nothing) {
  w->backend.starting.shut();
  Handle handle;
  const SideTask starting(w->loop, w->acquire_into("a", &handle));
  co_await w->backend.starting.reached();
  const SideTask removing(w->loop, succeed(w->core.conversations.remove(&w->owner, "a", false)));
  w->backend.starting.open();
  co_await starting.join();
  co_await removing.join();
  EXPECT_FALSE(must(handle)->alive());
  EXPECT_TRUE(w->backend.disks.empty());
  const std::string state = co_await w->state_of("a");
  EXPECT_EQ(state, "not_found");
}

LIFECYCLE_TEST(AReaderOfEventsLearnsOfARemovalUnderWay,
               a_reader_of_events_learns_of_a_removal_under_way) {
  co_await w->make_asleep("a");
  const SideTask removing(w->loop, succeed(w->core.conversations.remove(&w->owner, "a", false)));
  const EventRange all{.limit = 100};
  auto events = co_await w->core.conversations.events(&w->owner, "a", all);
  while (events && !events->empty())
    events = co_await w->core.conversations.events(&w->owner, "a", all);
  EXPECT_THAT(outcome(events), HasSubstr("not_found"));
  co_await removing.join();
}

LIFECYCLE_TEST(AStartIsUndoneOnlyIfNobodyElseUsedIt,
               a_start_is_undone_only_if_nobody_else_used_it) {
  const Handle alone = co_await w->acquire("a", Conversations::Use::tool);
  co_await w->core.conversations.take_back(must(alone));
  std::string state = co_await w->state_of("a");
  EXPECT_EQ(state, "not_found");

  const Handle shared = co_await w->acquire("b", Conversations::Use::tool);
  co_await succeed(w->acquire("b"));
  co_await w->core.conversations.take_back(must(shared));
  state = co_await w->state_of("b");
  EXPECT_EQ(state, "running");
}

LIFECYCLE_TEST(OnlyAnIdleSandboxGivesUpItsPlace, only_an_idle_sandbox_gives_up_its_place) {
  w->core.deps.capacity.in_all = 1;
  Handle busy = co_await w->acquire("a");
  const Handle refused = co_await w->acquire("b");
  EXPECT_THAT(outcome(refused), HasSubstr("at_capacity"));
  busy = nullptr;
  co_await succeed(w->acquire("b"));
  const std::string state = co_await w->state_of("a");
  EXPECT_EQ(state, "asleep sandbox_restarted");
}

LIFECYCLE_TEST(AStuckSandboxStopsNoOtherDeadline, a_stuck_sandbox_stops_no_other_deadline) {
  w->environment = "lifetime.sleep_after = '1ms'";
  Handle stuck = co_await w->acquire("a");
  Handle other = co_await w->acquire("b");
  Gate& never_ends = machine_of(stuck).ending;
  Gate& ends = machine_of(other).ending;
  never_ends.shut();
  ends.shut();
  stuck = nullptr;
  co_await never_ends.reached();
  other = nullptr;
  co_await ends.reached();
  ends.open();
  const std::string state = co_await w->state_of("b");
  EXPECT_EQ(state, "asleep sandbox_restarted");
  never_ends.open();
}

Task<Result<>> throw_after_a_wait(Loop* loop) {
  co_await loop->yield();
  throw std::out_of_range("no such key");
}

LIFECYCLE_TEST(AnExceptionBecomesAnError, an_exception_becomes_an_error) {
  const Result<> caught = co_await catching(throw_after_a_wait(&w->loop));
  EXPECT_THAT(outcome(caught), HasSubstr("io_error: an internal error: no such key"));
}

}  // namespace
}  // namespace carrel

#include "model/conversation/lifetime.h"

#include "model/conversation/notice.h"
#include "support.h"

namespace carrel {
namespace {

using namespace std::chrono_literals;
using enum ConversationState;
using enum Deadline::Step;

TEST(Reaper, ActsOnlyOnWhatIsIdle) {
  struct Row {
    const char* name;
    Idleness idleness;
    Lifetime lifetime;
    int64_t now;
    std::optional<Deadline> want;
  };
  const std::vector<Row> rows{
      {"busy for ever", {running, true, 0}, {10ms, 50ms}, 999, std::nullopt},
      {"nothing to lose", {empty, false, 0}, {10ms, 50ms}, 999, std::nullopt},
      {"sleep first", {running, false, 100}, {10ms, 50ms}, 105, Deadline{sleep, 110}},
      {"then reset, counted from the last use",
       {asleep, false, 100},
       {10ms, 50ms},
       120,
       Deadline{reset, 150}},
      {"both overdue", {running, false, 100}, {10ms, 50ms}, 150, Deadline{reset, 150}},
      {"reset is the shorter", {running, false, 100}, {50ms, 10ms}, 100, Deadline{reset, 110}},
      {"the clock went back", {asleep, false, 100}, {10ms, 50ms}, 0, Deadline{reset, 150}},
  };
  for (const Row& row : rows)
    EXPECT_EQ(next_deadline(row.idleness, row.lifetime, row.now), row.want) << row.name;
}

TEST(Notices, AResetReplacesARestartButNotTheReverse) {
  const auto ids_after = [](std::initializer_list<Reason> losses) {
    std::vector<Notice> pending;
    int64_t count = 0;
    for (const Reason loss : losses)
      pending = add_notices(pending, {.reason = loss}, 1, concat(++count));
    std::string ids;
    for (const Notice& notice : pending) ids += notice.id + " ";
    return ids;
  };
  EXPECT_EQ(ids_after({Reason::sandbox_restarted, Reason::sandbox_restarted}), "2-user 2-model ");
  EXPECT_EQ(ids_after({Reason::sandbox_restarted, Reason::sandbox_reset}), "2-user 2-model ");
  EXPECT_EQ(ids_after({Reason::sandbox_reset, Reason::sandbox_restarted}),
            "1-user 1-model 2-user 2-model ");
}

TEST(Notices, ARestoreDoesNotHideAnUntoldReset) {
  const auto after = [](std::vector<Notice> pending) {
    return add_notices(std::move(pending), restored_to("s"), 1, "b").back().text;
  };
  EXPECT_THAT(after(add_notices({}, reset_because("x"), 1, "a")),
              HasSubstr("older files may be missing"));
  EXPECT_EQ(after({}), restored_to("s").for_model);
}

}  // namespace
}  // namespace carrel

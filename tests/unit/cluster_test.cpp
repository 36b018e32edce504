#include "db/postgres.h"
#include "model/conversation/nodes.h"
#include "support.h"

namespace carrel {

namespace {

TEST(Recovery, NeverGivesUpFilesThatMayComeBack) {
  struct Case {
    std::string disk;
    bool awake = false;
    std::optional<int64_t> saved_generation;
    std::string facts;
    Recovery wanted = Recovery::move;
  };
  const std::vector<Case> cases{{"", false, {}, "", Recovery::move},
                                {"", false, {}, "snapshot", Recovery::wait},
                                {"d", false, 2, "bucket", Recovery::move},
                                {"d", false, 2, "bucket stopped", Recovery::move},
                                {"d", false, 2, "bucket stopped snapshot", Recovery::wait},
                                {"d", false, 1, "bucket", Recovery::go_back},
                                {"d", true, 2, "bucket", Recovery::go_back},
                                {"d", false, 1, "bucket stopped", Recovery::wait},
                                {"d", true, {}, "bucket", Recovery::start_blank},
                                {"d", true, {}, "", Recovery::wait},
                                {"d", true, {}, "giving-up", Recovery::start_blank},
                                {"rented:d", false, {}, "bucket", Recovery::wait}};
  for (const auto& [disk, awake, saved_generation, facts, wanted] : cases) {
    const Conversation conversation{.disk = disk, .generation = 2, .awake = awake};
    OrphanedConversation stranded{.conversation = conversation,
                                  .node_has_stopped = facts.contains("stopped"),
                                  .has_bucket = facts.contains("bucket"),
                                  .gives_up_files = facts.contains("giving-up")};
    if (saved_generation) stranded.saved = SavedTree{.generation = *saved_generation};
    if (facts.contains("snapshot")) stranded.unsaved_snapshots = {"first"};
    EXPECT_EQ(recovery_for(stranded), wanted) << disk << " " << facts;
  }
}

TEST(Placement, PrefersRoomAndThenTheFewestSandboxes) {
  const Node busy{.sandboxes = 9};
  const Node as_busy{.sandboxes = 9};
  const Node full{.sandboxes = 2, .capacity = 2};
  const Node idle{.sandboxes = 1};
  const Node draining{.state = Node::State::draining};
  const Node lost{.is_live = false};
  const std::vector<std::pair<std::vector<const Node*>, const Node*>> cases{
      {{&busy, &idle}, &idle},
      {{&busy, &as_busy}, &busy},
      {{&full, &busy}, &busy},
      {{&draining, &full}, &full},
      {{&draining, &lost}, nullptr}};
  for (const auto& [few, wanted] : cases) EXPECT_EQ(least_loaded(few), wanted);
}

TEST(PostgresDialect, NumbersParametersAndKeepsTextAsBytes) {
  EXPECT_EQ(db::with_numbered_parameters("a = ? AND b = ?"), "a = $1 AND b = $2");
  EXPECT_EQ(db::with_numbered_parameters("a = ?12 OR b = ?1"), "a = $12 OR b = $1");
  EXPECT_EQ(db::with_postgres_types("(a TEXT, b INTEGER) STRICT, WITHOUT ROWID;"),
            "(a BYTEA, b BIGINT);");
}

}  // namespace

}  // namespace carrel

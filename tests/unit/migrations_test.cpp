#include "db/migrations.h"
#include "services/conversations/conversation_queries.h"
#include "storage/bundle_queries.h"
#include "support.h"

namespace carrel {
namespace {

struct Opened {
  std::optional<Conversation> conversation;
  std::optional<db::Revision> environment;
  db::StoredBundles bundles;
};

Task<> read_all(db::Executor* store, Opened* opened) {
  const ConversationKey key{"default", "chat"};
  db::ConversationQueries conversations(*store);
  db::EnvironmentQueries environments(*store);
  db::BundleQueries builds(*store);
  auto conversation = co_await conversations.find_conversation(key);
  opened->conversation = must(std::move(conversation));
  auto environment = co_await environments.find_environment("support");
  opened->environment = must(std::move(environment));
  auto bundles = co_await builds.load_bundles();
  opened->bundles = must(std::move(bundles));
}

TEST(Upgrade, ADatabaseOfVersion2OpensWhole) {
  const TemporaryFolder base;
  {
    auto old = must(db::Sqlite::open(base / "carrel.db"));
    must(db::migrate(old, db::migrations().first(2)));
    must(old.script(R"(
      INSERT INTO conversations VALUES ('default', 'chat', 'support', 'local', 'host', 'disk', 3, 10, 'older', 20, 1, 30, 40);
      INSERT INTO notices VALUES ('default', 'chat', 0, 'n-model', 1, 1, 'gone', 2);
      INSERT INTO environment_revisions VALUES ('support', 1, '/a.toml', '', 1), ('support', 2, '/a.toml', 'env.A = "1"', 2))"));
  }
  Loop loop;
  db::Executor store(loop, must(db::open_database(base / "carrel.db")));
  Opened opened;
  loop.run(read_all(&store, &opened));

  const Conversation& c = opened.conversation.value();
  EXPECT_EQ(join(std::array{c.environment, c.image, c.image_digest, c.stale_digest, c.disk,
                            c.discarded_disk},
                 ","),
            "support,host,host,,disk,older");
  EXPECT_EQ(concat(c.generation, " ", c.created_ms, " ", c.last_active_ms, " ", c.awake, " ",
                   c.lifetime.sleep_after.count(), " ", c.lifetime.reset_after.count()),
            "3 10 20 1 30 40");
  EXPECT_EQ(notice_line(c.notices.at(0)), "notice: sandbox_reset: gone");
  EXPECT_EQ(c.notices.at(0).audience, Audience::model);
  EXPECT_TRUE(c.bundles.empty());
  EXPECT_TRUE(opened.bundles.builds.empty());
  EXPECT_EQ(opened.environment.value().file.text, R"(env.A = "1")");
}

int64_t rows_in(db::Sqlite& database, std::string_view source) {
  int64_t count = 0;
  must(database.query(concat("SELECT count(*) FROM ", source), {},
                      [&](const db::Row& row) { count = row.number(0); }));
  return count;
}

TEST(Upgrade, ADatabaseOfVersion5KeepsItsEventsAndGainsTurns) {
  const TemporaryFolder base;
  {
    auto old = must(db::Sqlite::open(base / "carrel.db"));
    must(db::migrate(old, db::migrations().first(5)));
    must(old.script(R"(
      INSERT INTO conversations (tenant, id, environment, provider, image, disk, generation, created_ms)
      VALUES ('default', 'chat', 'support', 'local', 'host', 'disk', 1, 10);
      INSERT INTO events VALUES ('default', 'chat', 1, 20, 'denial', '{}'))"));
  }
  auto database = must(db::open_database(base / "carrel.db"));
  EXPECT_EQ(rows_in(database, "events WHERE type = 'denial' AND turn IS NULL"), 1);
  must(database.script(R"(
    INSERT INTO turns VALUES ('default', 'chat', 't1', 1, 'pi', 0, 30, 30);
    INSERT INTO activations VALUES ('default', 'chat', 'job-1', 't1', 0))"));
  EXPECT_FALSE(database.script("INSERT INTO activations VALUES ('default', 'chat', 'b', 't2', 0)"));
  must(database.script("DELETE FROM conversations"));
  for (const char* table : {"events", "turns", "activations"})
    EXPECT_EQ(rows_in(database, table), 0) << table;
}

TEST(Upgrade, ADatabaseOfVersion6KeepsItsConversationsAndGainsBookings) {
  const TemporaryFolder base;
  {
    auto old = must(db::Sqlite::open(base / "carrel.db"));
    must(db::migrate(old, db::migrations().first(6)));
    must(old.script(R"(
      INSERT INTO conversations (tenant, id, environment, provider, image, disk, generation, created_ms)
      VALUES ('default', 'chat', 'support', 'local', 'host', 'disk', 1, 10))"));
  }
  auto database = must(db::open_database(base / "carrel.db"));
  EXPECT_EQ(rows_in(database, "conversations WHERE disk = 'disk'"), 1);
  must(database.script(R"(
    INSERT INTO bookings VALUES ('default', 'chat', 0, 0, 0, 1, 2, 1, 'base', '', '', 1, '', '', '', '', '');
    INSERT INTO booking_parts VALUES ('chat', 0, 0, 'job', '7');
    DELETE FROM conversations)"));
  for (const char* table : {"bookings", "booking_parts"})
    EXPECT_EQ(rows_in(database, table), 0) << table;
}

}  // namespace
}  // namespace carrel

#include <fcntl.h>
#include <sys/stat.h>

#include "db/migrations.h"
#include "protocol/codec.h"
#include "protocol/tree.h"
#include "protocol/tree_entry.h"
#include "support.h"

namespace carrel {
namespace {

using wire::TreeEntry;
using Type = TreeEntry::Type;

std::string entry(const TreeEntry& value) { return wire::encode(wire::encode(value)); }
std::string folder(const std::string& name, const std::string& content) {
  return entry({.type = Type::folder, .name = name, .mode = 0755}) + content + entry({});
}
std::string file(const std::string& name, uint32_t mode = 0644) {
  return entry({.type = Type::file, .name = name, .mode = mode, .size = 3}) + "new";
}

Result<> unpack(const std::string& destination, std::string_view stream) {
  return wire::unpack_tree(destination, "source",
                           [&]() -> Result<std::string_view> { return std::exchange(stream, {}); });
}

TEST(UnpackTree, WritesNothingOutsideItsDestination) {
  const TemporaryFolder base;
  must(make_directories(base / "outside", 0755));
  must(replace_file(base / "outside/victim", "old", 0644));
  const auto link = [](const std::string& target) {
    return entry({.type = Type::link, .name = "l", .link_target = target});
  };
  for (const std::string& content :
       {file("../outside/victim"), file(base / "outside/victim"), folder("..", file("victim")),
        link(base / "outside") + folder("l", file("victim"))}) {
    EXPECT_FALSE(unpack(base / random_id(), folder("", content)));
  }
  must(unpack(base / "in", folder("", link(base / "outside/victim") + file("l"))));
  EXPECT_EQ(must(read_file(base / "in/l")), "new");
  EXPECT_EQ(must(read_file(base / "outside/victim")), "old");
  EXPECT_FALSE(exists(base / "victim"));
}

TEST(UnpackTree, MakesNoSetIdFile) {
  const TemporaryFolder base;
  must(unpack(base / "program", file("", 06700)));
  struct stat status{};
  ASSERT_EQ(::stat((base / "program").c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 07777U, 0700U);
}

TEST(UnpackTree, ACutStreamLeavesTheOldFileAndNoLitter) {
  const TemporaryFolder base;
  must(replace_file(base / "kept", "old", 0644));
  const std::string stream = file("");
  EXPECT_THAT(outcome(unpack(base / "kept", stream.substr(0, stream.size() - 1))),
              HasSubstr("cut short"));
  EXPECT_EQ(must(read_file(base / "kept")), "old");
  EXPECT_THAT(must(list_directory(base / "")), testing::ElementsAre("kept"));
}

TEST(RemoveTree, CopesWithDepthAndModesAndFollowsNoLink) {
  const TemporaryFolder base;
  must(make_directories(base / "outside/kept", 0755));
  must(make_directories(base / "tree/locked/inner", 0755));
  ASSERT_EQ(::symlink((base / "outside").c_str(), (base / "tree/link").c_str()), 0);
  ASSERT_EQ(::chmod((base / "tree/locked").c_str(), 0), 0);
  Fd level = must(open_path(base / "tree", O_PATH));
  for (int depth = 0; depth < 5000; ++depth) {
    ASSERT_EQ(::mkdirat(level.get(), "d", 0755), 0);
    level = must(open_at(level.get(), "d", O_PATH));
  }
  level.reset();
  must(remove_tree(base / "tree"));
  EXPECT_FALSE(exists(base / "tree"));
  EXPECT_TRUE(exists(base / "outside/kept"));
}

int64_t number(db::Sqlite& database, std::string_view sql) {
  int64_t value = -1;
  must(database.query(sql, {}, [&](const db::Row& row) { value = row.number(0); }));
  return value;
}

TEST(Migrations, ApplyOnlyWhatIsMissingAndAllOrNothing) {
  const TemporaryFolder base;
  auto database = must(db::Sqlite::open(base / "test.db"));
  std::vector<std::string_view> steps{"CREATE TABLE t (a); INSERT INTO t VALUES (1)"};
  must(db::migrate(database, steps));
  steps.emplace_back("INSERT INTO t VALUES (2)");
  steps.emplace_back("DELETE FROM t; this is not SQL");
  EXPECT_FALSE(db::migrate(database, steps));
  EXPECT_EQ(number(database, "SELECT sum(a) FROM t"), 3);
  EXPECT_EQ(number(database, "PRAGMA user_version"), 2);
}

TEST(Migrations, RefuseANewerDatabase) {
  const TemporaryFolder base;
  auto database = must(db::Sqlite::open(base / "test.db"));
  must(database.script("PRAGMA user_version = 999"));
  EXPECT_THAT(outcome(db::migrate(database, db::migrations())), HasSubstr("has version 999"));
}

}  // namespace
}  // namespace carrel

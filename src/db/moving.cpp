#include "db/moving.h"

#include <deque>
#include "lib/base/text.h"

namespace carrel::db {

namespace {

Result<int64_t> count_rows(Database& database, std::string_view table) {
  int64_t count = 0;
  CARREL_CHECK(database.query(concat("SELECT count(*) FROM ", table), {},
                              [&](const Row& row) { count = row.number(0); }));
  return count;
}

Result<> copy_table(Database& from, Database& to, const std::string& table) {
  std::vector<bool> is_number;
  std::vector<std::string> names;
  std::vector<std::string> places;
  CARREL_CHECK(from.query("SELECT name, type, \"notnull\" OR pk FROM pragma_table_info(?)", {table},
                          [&](const Row& row) {
                            names.push_back(row.text(0));
                            is_number.push_back(row.text(1) == "INTEGER");
                            places.emplace_back(row.number(2) != 0 ? "?" : "nullif(?, '')");
                          }));
  const std::string insert =
      concat("INSERT INTO ", table, " (", join(names, ", "), ") VALUES (", join(places, ", "), ")");
  Result<> copied;
  CARREL_CHECK(from.query(concat("SELECT * FROM ", table), {}, [&](const Row& row) {
    std::deque<std::string> texts;
    std::vector<Database::Value> values;
    values.reserve(names.size());
    for (int i = 0; i < std::ssize(names); ++i)
      values.push_back(is_number[i] ? Database::Value(row.number(i))
                                    : Database::Value(texts.emplace_back(row.text(i))));
    if (copied) copied = to.execute(insert, values, {});
  }));
  return copied;
}

}  // namespace

Result<> copy_install(Database& from, Database& to, const Node& node) {
  // Tables are copied in the order of their creation, which puts each after the tables that it
  // references.
  std::vector<std::string> tables;
  CARREL_CHECK(from.query("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid", {},
                          [&](const Row& row) { tables.push_back(row.text(0)); }));
  return to.transaction([&]() -> Result<> {
    CARREL_CHECK(to.query("LOCK TABLE nodes", {}));
    for (const std::string& table : tables) {
      CARREL_TRY(const int64_t present, count_rows(to, table));
      if (present > 0)
        return fail(Code::conflict,
                    concat("the database is in use: its table ", quote(table), " has rows"),
                    "nothing was moved; give one that no node has joined");
      CARREL_CHECK(copy_table(from, to, table));
    }
    CARREL_CHECK(to.query("INSERT INTO nodes VALUES (?, 0, ?, '', ?, 2, carrel_now(), 0, 0)",
                          {node.id, node.name, node.version}));
    CARREL_CHECK(to.query("INSERT INTO owners SELECT tenant, id, ? FROM conversations", {node.id}));
    return to.query("UPDATE sites SET node = ?", {node.id});
  });
}

}  // namespace carrel::db

#include "db/sqlite.h"

#include <fcntl.h>
#include <sqlite3.h>

#include "db/spare_room.h"
#include "lib/base/files.h"
#include "lib/base/scope.h"
#include "lib/base/text.h"

namespace carrel::db {
namespace {

// SQLite's default VFS, except that paths are used as given. The default resolves links, which
// would turn a short path through /proc/self/fd back into the long path.
const char* literal_paths() {
  static sqlite3_vfs layer = [] {
    sqlite3_vfs copy = *sqlite3_vfs_find(nullptr);
    copy.zName = "literal-paths";
    copy.xFullPathname = [](sqlite3_vfs*, const char* path, int size, char* out) {
      sqlite3_snprintf(size, out, "%s", path);
      return SQLITE_OK;
    };
    return copy;
  }();
  sqlite3_vfs_register(&layer, 0);
  return layer.zName;
}

class SqliteRow final : public Row {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t number(int column) const override { return sqlite3_column_int64(statement_, column); }
  std::string text(int column) const override {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    if (bytes == nullptr) return {};
    return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  }

 private:
  sqlite3_stmt* statement_;
};

}  // namespace

void Sqlite::Close::operator()(sqlite3* handle) const { sqlite3_close(handle); }

Result<Sqlite> Sqlite::open(const std::string& path) {
  Sqlite database;
  database.path_ = path;
  // SQLite would make the file readable by all, and refuses a path of over 512 bytes.
  CARREL_TRY(database.folder_, open_path(parent_of(path), O_PATH | O_DIRECTORY));
  CARREL_CHECK(open_at(database.folder_.get(), name_of(path), O_RDWR | O_CREAT, 0600));
  sqlite3* handle = nullptr;
  const int status =
      sqlite3_open_v2(path_of(database.folder_.get(), name_of(path)).c_str(), &handle,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, literal_paths());
  database.handle_.reset(handle);
  if (status != SQLITE_OK) return database.last_error();
  sqlite3_busy_timeout(handle, 5000);
  return database;
}

std::unexpected<Error> Sqlite::last_error() const {
  const int code = sqlite3_errcode(handle_.get());
  if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && is_disk_full(path_))
    return fail(
        Code::io_error,
        concat("the database ", quote(path_), " cannot be written, because its disk is full"),
        "delete other files on that disk; room that is kept for root does not count");
  std::string hint;
  if (code == SQLITE_FULL) hint = "free some space and try again";
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
    hint = "restore it from a backup; the conversations' files were not touched";
  }
  return fail(Code::io_error,
              concat("the database ", quote(path_), ": ", sqlite3_errmsg(handle_.get())),
              std::move(hint));
}

Result<> Sqlite::script(const std::string& sql) {
  if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    return last_error();
  }
  return {};
}

void Sqlite::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Result<> Sqlite::execute(std::string_view sql, std::span<const Value> values, const OnRow& on_row) {
  // The statement is taken out of the cache while in use, in case `on_row` runs the same SQL again.
  const auto known = prepared_.find(sql);
  auto statement = known != prepared_.end() ? std::move(known->second) : nullptr;
  sqlite3_stmt* raw = statement.get();
  if (raw == nullptr && sqlite3_prepare_v2(handle_.get(), sql.data(), static_cast<int>(sql.size()),
                                           &raw, nullptr) != SQLITE_OK)
    return last_error();
  if (!statement) statement.reset(raw);
  const AtExit keep([&] {
    sqlite3_reset(raw);
    sqlite3_clear_bindings(raw);
    (known != prepared_.end() ? known->second : prepared_[std::string(sql)]) = std::move(statement);
  });
  int index = 0;
  for (const Value& value : values) {
    ++index;
    const int bound =
        std::visit(Cases{[&](int64_t number) { return sqlite3_bind_int64(raw, index, number); },
                         [&](std::string_view text) {
                           // A null pointer would bind NULL.
                           return sqlite3_bind_text64(raw, index, text.empty() ? "" : text.data(),
                                                      text.size(), SQLITE_STATIC, SQLITE_UTF8);
                         }},
                   value);
    if (bound != SQLITE_OK) return last_error();
  }
  int status = 0;
  while ((status = sqlite3_step(raw)) == SQLITE_ROW) {
    if (on_row) on_row(SqliteRow(raw));
  }
  if (status != SQLITE_DONE) return last_error();
  return {};
}

int64_t Sqlite::read_number(std::string_view sql) {
  int64_t number = 0;
  std::ignore = query(sql, {}, [&](const Row& row) { number = row.number(0); });
  return number;
}

void Sqlite::make_room() {
  // After a checkpoint, the write-ahead log is written from its start again, and so need not grow.
  if (release_spare_room(path_)) std::ignore = script("PRAGMA wal_checkpoint(RESTART)");
}

void Sqlite::restore_spare_room() { db::restore_spare_room(path_); }

bool Sqlite::shrink() {
  constexpr int64_t kPagesAtOnce = 256;
  const int64_t free_pages = read_number("PRAGMA freelist_count");
  if (free_pages < kPagesAtOnce) return false;
  make_room();
  std::ignore = script(concat("PRAGMA incremental_vacuum(", kPagesAtOnce, ")"));
  const int64_t left = read_number("PRAGMA freelist_count");
  if (left >= kPagesAtOnce && left < free_pages) return true;
  std::ignore = script("PRAGMA wal_checkpoint(TRUNCATE)");
  return false;
}

Result<size_t> Sqlite::version() {
  size_t version = 0;
  CARREL_CHECK(query("PRAGMA user_version", {},
                     [&](const Row& row) { version = static_cast<size_t>(row.number(0)); }));
  return version;
}

Result<> Sqlite::advance(std::string_view step, size_t version) {
  return script(concat(step, "; PRAGMA user_version = ", version));
}

Result<> Sqlite::transact(const std::function<Result<>()>& work, Durability durability) {
  if (durability == Durability::unsynced) {
    CARREL_CHECK(script("PRAGMA synchronous = NORMAL"));
    Result<> written = transaction(work);
    CARREL_CHECK(script("PRAGMA synchronous = FULL"));
    return written;
  }
  CARREL_CHECK(script("BEGIN IMMEDIATE"));
  Result<> outcome = work();
  if (outcome) outcome = script("COMMIT");
  if (!outcome) sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  return outcome;
}

}  // namespace carrel::db

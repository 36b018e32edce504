#pragma once

#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <variant>
#include "lib/base/result.h"

namespace carrel::db {

class Row {
 public:
  Row() = default;
  Row(const Row&) = delete;
  Row& operator=(const Row&) = delete;
  virtual ~Row() = default;

  // A NULL column reads as zero, or as an empty string.
  virtual int64_t number(int column) const = 0;
  virtual std::string text(int column) const = 0;
};

// One database connection, to be used by one thread at a time. Statements are written in the part
// of SQLite's dialect that PostgreSQL shares. Values reach them only as bound parameters.
class Database {
 public:
  using Value = std::variant<int64_t, std::string_view>;
  using OnRow = std::function<void(const Row&)>;
  // A commit of either kind survives a crash of the daemon. An unsynced commit may be lost in a
  // power cut.
  enum class Durability : uint8_t { on_disk, unsynced };

  Database() = default;
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  virtual ~Database() = default;

  Result<> query(std::string_view sql, std::initializer_list<Value> values,
                 const OnRow& on_row = {}) {
    return execute(sql, values, on_row);
  }
  virtual Result<> execute(std::string_view sql, std::span<const Value> values,
                           const OnRow& on_row) = 0;
  // Commits if `work` succeeds, and otherwise leaves no trace.
  Result<> transaction(const std::function<Result<>()>& work) {
    return transact(work, Durability::on_disk);
  }
  virtual Result<> transact(const std::function<Result<>()>& work, Durability durability) = 0;

  // These concern a database in a file of the state folder. Call them outside a transaction.
  // Lets a few writes succeed even if the disk is full.
  virtual void make_room() {}
  virtual void restore_spare_room() {}
  // Gives some of the room of deleted rows back to the disk. False once there is no more.
  virtual bool shrink() { return false; }

  virtual Result<size_t> version() = 0;
  // Runs a migration's statements and stores `version`. Call this inside a transaction.
  virtual Result<> advance(std::string_view step, size_t version) = 0;

 protected:
  Database(Database&&) = default;
  Database& operator=(Database&&) = default;
};

}  // namespace carrel::db

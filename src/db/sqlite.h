#pragma once

#include <map>
#include <memory>
#include <string>

#include "db/database.h"
#include "lib/base/fd.h"
#include "lib/base/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace carrel::db {

class Sqlite final : public Database {
 public:
  static Result<Sqlite> open(const std::string& path);

  // Runs any number of statements, without parameters.
  Result<> script(const std::string& sql);
  Result<> execute(std::string_view sql, std::span<const Value> values,
                   const OnRow& on_row) override;
  Result<> transact(const std::function<Result<>()>& work, Durability durability) override;
  void make_room() override;
  void restore_spare_room() override;
  bool shrink() override;
  // Returns zero if the statement fails.
  int64_t read_number(std::string_view sql);
  Result<size_t> version() override;
  Result<> advance(std::string_view step, size_t version) override;

 private:
  struct Close {
    void operator()(sqlite3* handle) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  std::unexpected<Error> last_error() const;

  std::string path_;
  Fd folder_;
  std::unique_ptr<sqlite3, Close> handle_;
  // Prepared statements, by their SQL. Preparing an insert takes longer than running it.
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>, std::less<>> prepared_;
};

}  // namespace carrel::db

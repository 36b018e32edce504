#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <variant>

#include <map>
#include "base/fd.h"
#include "base/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace carrel::store {

class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
  int64_t number(int column) const;
  std::string text(int column) const;

 private:
  sqlite3_stmt* statement_;
};

// One connection, for one thread at a time. Values reach SQL only as bound parameters.
class Sqlite {
 public:
  using Value = std::variant<int64_t, std::string_view>;

  static Result<Sqlite> open(const std::string& path);

  // Any number of statements, without parameters.
  Result<> script(const std::string& sql);
  Result<> query(std::string_view sql, std::initializer_list<Value> values,
                 const std::function<void(const Row&)>& on_row = {});
  // Commits if `work` succeeds, and otherwise leaves no trace.
  Result<> transaction(const std::function<Result<>()>& work);

 private:
  struct Close {
    void operator()(sqlite3* handle) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  std::unexpected<Error> last_error() const;

  std::string path_;
  Fd folder_;
  std::unique_ptr<sqlite3, Close> handle_;
  // By their text. Preparing an insert takes longer than running it.
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>, std::less<>> prepared_;
};

}  // namespace carrel::store

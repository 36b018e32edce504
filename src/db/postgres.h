#pragma once

#include <map>
#include <memory>
#include <optional>
#include "db/database.h"
#include "lib/base/system.h"

struct pg_conn;
struct pg_result;

namespace carrel::db {

struct Epoch {
  std::string node;
  int64_t number = 0;
};

// A PostgreSQL connection that reconnects by itself. While the server is unreachable, calls fail at
// once with a retryable error.
class Postgres final : public Database {
 public:
  // Connects, and migrates.
  static Result<std::unique_ptr<Postgres>> open(const std::string& url);
  explicit Postgres(std::string url) : url_(std::move(url)) {}

  // From now on every write fails, unless the node still has this epoch.
  void hold(Epoch epoch) { epoch_ = std::move(epoch); }
  // Sets the timeout of each statement.
  void wait_at_most(Clock::duration patience) { patience_ = patience; }
  // This machine's address on its connection to the server.
  std::string own_address() const;

  Result<> execute(std::string_view sql, std::span<const Value> values,
                   const OnRow& on_row) override;
  Result<> transact(const std::function<Result<>()>& work, Durability durability) override;
  Result<size_t> version() override;
  Result<> advance(std::string_view step, size_t version) override;

 private:
  using Answer = std::unique_ptr<pg_result, void (*)(pg_result*)>;

  Result<> connect();
  // Waits for a statement and returns its last result. `sent` is what the PQsend function returned.
  Result<Answer> finish(int sent);
  Result<> script(const std::string& sql);
  std::unexpected<Error> disconnect(std::string_view cause);

  std::string url_;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_{nullptr, nullptr};
  std::map<std::string, std::string, std::less<>> prepared_;
  std::optional<Epoch> epoch_;
  // The initial timeout is long enough for a migration.
  Clock::duration patience_ = std::chrono::minutes(10);
  bool in_transaction_ = false;
  Error outage_;
  Clock::time_point next_attempt_;
};

// These two functions do all the translation from SQLite's dialect to PostgreSQL's.
std::string with_numbered_parameters(std::string_view sql);
std::string with_postgres_types(std::string_view migration);

}  // namespace carrel::db

#pragma once

#include "db/sqlite.h"
#include "lib/async/loop.h"
#include "lib/base/text.h"
#include "model/conversation/conversation.h"

namespace carrel::db {

// Opens a SQLite file and migrates it. This blocks.
Result<Sqlite> open_database(const std::string& path);

// The daemon's database connection, and the thread that runs its queries in the order of
// submission.
class Executor {
 public:
  // `node` is this daemon's id in a cluster, and otherwise empty.
  Executor(Loop& loop, std::unique_ptr<Database> database, std::string node)
      : database_(std::move(database)), node_(std::move(node)), worker_(loop) {}
  Executor(Loop& loop, Sqlite database)
      : Executor(loop, std::make_unique<Sqlite>(std::move(database)), "") {}

  // Returns when every query that was submitted earlier has run.
  Task<> drain();
  // Call this before a write that must succeed on a full disk, because it frees room or takes
  // access away.
  Task<> make_room();
  void restore_spare_room();
  // Gives the room of deleted rows back to the disk, in steps between which other queries run.
  Task<> shrink();

 private:
  friend class Queries;

  std::unique_ptr<Database> database_;
  std::string node_;
  Worker worker_;
};

// The kinds of data that every node of a cluster caches. The numbers are stored.
enum class Topic : uint8_t { token, secret, environment, images, bundles };

// The base class of each service's queries. It applies the rules of a shared database, so that the
// same queries serve a single daemon and a cluster.
class Queries {
 public:
  explicit Queries(Executor& executor)
      : executor_(executor),
        database_(*executor.database_),
        node_(executor.node_),
        worker_(executor.worker_) {}

  Task<> make_room() { return executor_.make_room(); }

 protected:
  // Unlike Database::Value, these own their text, so a caller may return the task without awaiting
  // it.
  using Parameters = std::vector<std::variant<int64_t, std::string>>;
  template <class Read>
  using ReadResult = std::invoke_result_t<Read, const Row&>;

  // Runs one statement on the worker's thread, where `on_row` runs too.
  Task<Result<>> query(std::string sql, Parameters parameters, Database::OnRow on_row = {});

  // Runs one statement, and returns what `read` makes of each row. A caller that returns the task
  // without awaiting it must have `read` capture by value.
  template <class Read>
  Task<Result<std::vector<ReadResult<Read>>>> select_all(std::string sql, Parameters parameters,
                                                         Read read) {
    std::vector<ReadResult<Read>> found;
    const Database::OnRow collect = [&](const Row& row) { found.push_back(read(row)); };
    CARREL_CO_CHECK(co_await query(std::move(sql), std::move(parameters), collect));
    co_return found;
  }

  // Like select_all(), for a statement that yields at most one row.
  template <class Read>
  Task<Result<std::optional<ReadResult<Read>>>> select_one(std::string sql, Parameters parameters,
                                                           Read read) {
    std::optional<ReadResult<Read>> found;
    const Database::OnRow keep = [&](const Row& row) { found = read(row); };
    CARREL_CO_CHECK(co_await query(std::move(sql), std::move(parameters), keep));
    co_return found;
  }

  // Runs `write` in a transaction on the worker's thread. If `write` captures by reference, await
  // the task in the same function.
  Task<Result<>> transaction(std::function<Result<>()> write,
                             Database::Durability durability = Database::Durability::on_disk);
  // A transaction after which the other nodes reload `name`.
  Task<Result<>> write_shared(Topic topic, std::string name, std::function<Result<>()> write);

  // A transaction that does not wait for the disk. Call this only in a job of `worker_`.
  Result<> write_unsynced(const std::function<Result<>()>& write) {
    return database_.transact(write, Database::Durability::unsynced);
  }
  // An SQL condition that selects this node's conversations. `key_columns` names the tenant's
  // column and the id's, as in "tenant, id".
  std::string only_own(std::string_view key_columns) const;

  // Call these inside a transaction.
  Result<> note_change(Topic topic, std::string_view name);
  Result<> confirm_owner(const ConversationKey& key);
  Result<> release_owner(const ConversationKey& key);

  Executor& executor_;
  // Use `database_` only in a job of `worker_`.
  Database& database_;
  const std::string& node_;
  Worker& worker_;
};

}  // namespace carrel::db

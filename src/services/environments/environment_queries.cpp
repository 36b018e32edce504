#include "services/environments/environment_queries.h"

namespace carrel::db {

// If `only` is empty, returns the newest revision of every environment.
Result<std::vector<Revision>> EnvironmentQueries::newest_revisions(const std::string& only) {
  std::vector<Revision> found;
  CARREL_CHECK(database_.query(
      "SELECT name, path, source, revision, created_ms FROM environment_revisions AS one "
      "WHERE (?1 = '' OR name = ?1) AND revision = "
      "(SELECT max(revision) FROM environment_revisions WHERE name = one.name) ORDER BY name",
      {only}, [&](const Row& row) {
        found.push_back({row.text(0), {row.text(1), row.text(2)}, row.number(3), row.number(4)});
      }));
  return found;
}

Result<> EnvironmentQueries::add_revision(const NewRevision& revision) {
  CARREL_TRY(auto newest, newest_revisions(revision.name));
  if (!newest.empty() && newest.front().file == revision.file) return {};
  // note_change() serializes the nodes. Another node may have stored a revision first, so read the
  // newest again.
  CARREL_CHECK(note_change(Topic::environment, revision.name));
  CARREL_TRY(newest, newest_revisions(revision.name));
  return database_.query("INSERT INTO environment_revisions VALUES (?, ?, ?, ?, ?)",
                         {revision.name, newest.empty() ? 1 : newest.front().number + 1,
                          revision.file.path, revision.file.text, unix_milliseconds()});
}

Task<Result<std::optional<Revision>>> EnvironmentQueries::find_environment(std::string name) {
  const auto job = [&]() -> Result<std::optional<Revision>> {
    CARREL_TRY(auto found, newest_revisions(name));
    if (found.empty() || name.empty()) return std::nullopt;
    return std::move(found.front());
  };
  co_return co_await worker_.run(job);
}

Task<Result<std::vector<Revision>>> EnvironmentQueries::list_environments() {
  const auto job = [&] { return newest_revisions(""); };
  co_return co_await worker_.run(job);
}

Task<Result<>> EnvironmentQueries::save_environment(NewRevision revision) {
  const auto write = [&] { return add_revision(revision); };
  co_return co_await transaction(write);
}

Task<Result<int64_t>> EnvironmentQueries::delete_environment(std::string name, bool force) {
  const auto job = [&]() -> Result<int64_t> {
    int64_t users = 0;
    CARREL_CHECK(database_.query("SELECT count(*) FROM conversations WHERE environment = ?", {name},
                                 [&](const Row& row) { users = row.number(0); }));
    if (users > 0 && !force) return users;
    const auto write = [&]() -> Result<> {
      CARREL_CHECK(note_change(Topic::environment, name));
      return database_.query("DELETE FROM environment_revisions WHERE name = ?", {name});
    };
    CARREL_CHECK(database_.transaction(write));
    return 0;
  };
  co_return co_await worker_.run(job);
}

}  // namespace carrel::db

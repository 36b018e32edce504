#include "services/jobs/job_queries.h"

namespace carrel::db {

Task<Result<>> JobQueries::add_job(ConversationKey key, jobs::Job job) {
  const auto write = [&]() -> Result<> {
    CARREL_CHECK(database_.query(
        "DELETE FROM jobs WHERE tenant = ?1 AND conversation = ?2 AND id NOT IN (SELECT id FROM "
        "jobs "
        "WHERE tenant = ?1 AND conversation = ?2 ORDER BY started_ms DESC LIMIT ?3)",
        {key.tenant, key.id, int64_t{kMostKept - 1}}));
    return database_.query(
        "INSERT INTO jobs SELECT tenant, id, ?3, ?4, ?5, 0, 0, ?6, 0, 0, '' FROM conversations "
        "WHERE tenant = ?1 AND id = ?2",
        {key.tenant, key.id, job.id, job.command, int64_t{job.is_terminal}, job.started_ms});
  };
  co_return co_await transaction(write, Database::Durability::unsynced);
}

Task<Result<>> JobQueries::update_job(ConversationKey key, jobs::Job job) {
  const auto write = [&] {
    return database_.query(
        "UPDATE jobs SET state = ?, exit_code = ?, ended_ms = ?, read_bytes = ?, remarks = ? "
        "WHERE tenant = ? AND conversation = ? AND id = ?",
        {int64_t{std::to_underlying(job.state)}, job.exit_code, job.ended_ms, job.read_bytes,
         job.remarks, key.tenant, key.id, job.id});
  };
  co_return co_await transaction(write, Database::Durability::unsynced);
}

Task<Result<std::vector<jobs::Job>>> JobQueries::list_jobs(ConversationKey key) {
  return select_all(
      "SELECT id, command, is_terminal, state, exit_code, started_ms, ended_ms, read_bytes, "
      "remarks "
      "FROM jobs WHERE tenant = ? AND conversation = ? ORDER BY started_ms, id",
      {key.tenant, key.id}, [](const Row& row) {
        return jobs::Job{row.text(0),        row.text(1),
                         row.number(2) != 0, static_cast<jobs::Job::State>(row.number(3)),
                         row.number(4),      row.number(5),
                         row.number(6),      row.number(7),
                         row.text(8)};
      });
}

}  // namespace carrel::db

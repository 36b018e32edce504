#pragma once

#include "db/executor.h"

namespace carrel::db {

struct NewRevision {
  std::string name;
  EnvironmentFile file;
};

struct Revision {
  std::string name;
  EnvironmentFile file;
  int64_t number = 0;
  int64_t created_ms = 0;
};

class EnvironmentQueries : public Queries {
 public:
  using Queries::Queries;

  // These two return the newest revision: of one environment, and of every environment, sorted by
  // name.
  Task<Result<std::optional<Revision>>> find_environment(std::string name);
  Task<Result<std::vector<Revision>>> list_environments();
  // A revision that equals the newest one is not stored again.
  Task<Result<>> save_environment(NewRevision revision);
  // Unless `force` is set, an environment that conversations use is kept, and their number is
  // returned. Returns 0 after deleting.
  Task<Result<int64_t>> delete_environment(std::string name, bool force);
  // Call this inside a transaction.
  Result<> add_revision(const NewRevision& revision);

 private:
  Result<std::vector<Revision>> newest_revisions(const std::string& only);
};

}  // namespace carrel::db

#pragma once

#include "db/executor.h"

namespace carrel::db {

struct SealedSecret {
  std::string name;
  std::string sealed;
  int64_t updated_ms = 0;
};

class SecretQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<std::vector<SealedSecret>>> load_secrets();
  Task<Result<>> save_secret(SealedSecret secret);
  // Returns false if the secret's time is no longer `earlier_ms`, and changes nothing then.
  Task<Result<bool>> replace_secret(SealedSecret secret, int64_t earlier_ms);
  Task<Result<>> delete_secret(std::string name);
};

}  // namespace carrel::db

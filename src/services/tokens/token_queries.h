#pragma once

#include "db/executor.h"
#include "model/policy/authority.h"

namespace carrel::db {

class TokenQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<std::vector<Token>>> load_tokens(std::string only = {});
  Task<Result<>> save_token(Token token);
  // Returns how many of the tokens existed.
  Task<Result<size_t>> delete_tokens(std::vector<std::string> ids);
};

}  // namespace carrel::db

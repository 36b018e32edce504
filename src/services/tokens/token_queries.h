#pragma once

#include "db/executor.h"
#include "model/policy/authority.h"

namespace carrel {

struct LabelledToken : Token {
  // Tells people what the token is for, and may be empty. It has no effect on what the token may
  // do.
  std::string label;
};

}  // namespace carrel

namespace carrel::db {

class TokenQueries : public Queries {
 public:
  using Queries::Queries;

  Task<Result<std::vector<LabelledToken>>> load_tokens(std::string only = {});
  Task<Result<>> save_token(LabelledToken token);
  // Returns how many of the tokens existed.
  Task<Result<size_t>> delete_tokens(std::vector<std::string> ids);
};

}  // namespace carrel::db

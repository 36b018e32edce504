#include "services/tokens/token_queries.h"

#include "lib/base/text.h"

namespace carrel::db {
namespace {

std::vector<std::string> lines_of(const std::string& text) {
  const std::vector<std::string_view> lines = split(text, '\n');
  return {lines.begin(), lines.end()};
}

LabelledToken token_from(const Row& row) {
  Scope scope{row.text(2), row.number(3) != 0, lines_of(row.text(4)), std::nullopt,
              lines_of(row.text(6))};
  if (!row.text(5).empty()) scope.conversation = row.text(5);
  return {{row.text(0), row.text(1), std::move(scope), row.number(7), row.number(8), row.number(9)},
          row.text(10)};
}

}  // namespace

Task<Result<std::vector<LabelledToken>>> TokenQueries::load_tokens(std::string only) {
  return select_all(
      concat("SELECT id, hash, tenant, admin, environments, conversation, "
             "grants, created_ms, expires_ms, revoked_ms, label FROM tokens WHERE id ",
             only.empty() ? "> ?" : "= ?"),
      {only}, token_from);
}

Task<Result<>> TokenQueries::save_token(LabelledToken token) {
  const auto write = [&] {
    const Scope& scope = token.scope;
    return database_.query(
        "INSERT INTO tokens VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) ON CONFLICT (id) "
        "DO "
        "UPDATE SET revoked_ms = ?10",
        {token.id, token.hash, scope.tenant, int64_t{scope.admin}, join(scope.environments, "\n"),
         scope.conversation.value_or(""), join(scope.grants, "\n"), token.created_ms,
         token.expires_ms, token.revoked_ms, token.label});
  };
  co_return co_await write_shared(Topic::token, token.id, write);
}

Task<Result<size_t>> TokenQueries::delete_tokens(std::vector<std::string> ids) {
  size_t deleted = 0;
  const auto write = [&]() -> Result<> {
    for (const std::string& id : ids)
      CARREL_CHECK(database_.query("DELETE FROM tokens WHERE id = ? RETURNING 1", {id},
                                   [&](const Row&) { ++deleted; }));
    return {};
  };
  const std::string changed = ids.size() == 1 ? ids.front() : "";
  CARREL_CO_CHECK(co_await write_shared(Topic::token, changed, write));
  co_return deleted;
}

}  // namespace carrel::db

#include "egress/secret_queries.h"

namespace carrel::db {

Task<Result<std::vector<SealedSecret>>> SecretQueries::load_secrets() {
  return select_all("SELECT name, sealed, updated_ms FROM secrets", {}, [](const Row& row) {
    return SealedSecret{row.text(0), row.text(1), row.number(2)};
  });
}

Task<Result<>> SecretQueries::save_secret(SealedSecret secret) {
  const auto write = [&] {
    return database_.query(
        "INSERT INTO secrets VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET sealed = ?2, "
        "updated_ms = ?3",
        {secret.name, secret.sealed, secret.updated_ms});
  };
  co_return co_await write_shared(Topic::secret, secret.name, write);
}

Task<Result<bool>> SecretQueries::replace_secret(SealedSecret secret, int64_t earlier_ms) {
  bool is_replaced = false;
  const auto write = [&] {
    is_replaced = false;
    return database_.query(
        "UPDATE secrets SET sealed = ?2, updated_ms = ?3 WHERE name = ?1 AND updated_ms = ?4 "
        "RETURNING name",
        {secret.name, secret.sealed, secret.updated_ms, earlier_ms},
        [&](const Row& /*row*/) { is_replaced = true; });
  };
  CARREL_CO_CHECK(co_await write_shared(Topic::secret, secret.name, write));
  co_return is_replaced;
}

Task<Result<>> SecretQueries::delete_secret(std::string name) {
  const auto write = [&] { return database_.query("DELETE FROM secrets WHERE name = ?", {name}); };
  co_return co_await write_shared(Topic::secret, name, write);
}

}  // namespace carrel::db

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

Task<Result<>> SecretQueries::delete_secret(std::string name) {
  const auto write = [&] { return database_.query("DELETE FROM secrets WHERE name = ?", {name}); };
  co_return co_await write_shared(Topic::secret, name, write);
}

}  // namespace carrel::db

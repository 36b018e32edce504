#include "egress/secret_queries.h"

namespace carrel::db {

Task<Result<std::vector<SealedSecret>>> SecretQueries::load_secrets() {
  const auto job = [&]() -> Result<std::vector<SealedSecret>> {
    std::vector<SealedSecret> secrets;
    CARREL_CHECK(database_.query(
        "SELECT name, sealed, updated_ms FROM secrets", {},
        [&](const Row& row) { secrets.push_back({row.text(0), row.text(1), row.number(2)}); }));
    return secrets;
  };
  co_return co_await worker_.run(job);
}

Task<Result<>> SecretQueries::save_secret(SealedSecret secret) {
  const auto write = [&] {
    return database_.query(
        "INSERT INTO secrets VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET sealed = ?2, "
        "updated_ms = ?3",
        {secret.name, secret.sealed, secret.updated_ms});
  };
  const auto job = [&] { return write_shared(Topic::secret, secret.name, write); };
  co_return co_await worker_.run(job);
}

Task<Result<>> SecretQueries::delete_secret(std::string name) {
  const auto write = [&] { return database_.query("DELETE FROM secrets WHERE name = ?", {name}); };
  const auto job = [&] { return write_shared(Topic::secret, name, write); };
  co_return co_await worker_.run(job);
}

}  // namespace carrel::db

#include "backends/remote/ssh/ssh_host_queries.h"

#include "lib/base/text.h"

namespace carrel::db {

Task<Result<StoredSshHosts>> SshHostQueries::load_ssh_hosts() {
  StoredSshHosts all;
  const auto job = [&]() -> Result<> {
    CARREL_CHECK(database_.query("SELECT id, kind, host, options, place FROM sites WHERE node = ?",
                                 {node_}, [&](const Row& row) {
                                   const std::string options = row.text(3);
                                   const std::vector<std::string_view> words = split(options, '\n');
                                   all.ssh_hosts[row.text(0)] = {
                                       "", row.text(1), row.text(2), {words.begin(), words.end()}};
                                   all.places[row.text(0)] = row.text(4);
                                 }));
    return database_.query(
        "SELECT disk, doomed FROM remote_disks JOIN sites ON id = site WHERE node = ?", {node_},
        [&](const Row& row) { all.disks[row.text(0)] = row.number(1) != 0; });
  };
  CARREL_CO_CHECK(co_await worker_.run(job));
  co_return all;
}

Task<Result<>> SshHostQueries::save_ssh_host(std::string id, ProviderSettings settings,
                                             std::string place) {
  return query(
      "INSERT INTO sites VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id) DO UPDATE SET kind = "
      "?2, host = ?3, options = ?4, place = ?5",
      {id, settings.kind, settings.host, join(settings.options, "\n"), place, node_});
}

Task<Result<>> SshHostQueries::delete_ssh_host(std::string id) {
  return query("DELETE FROM sites WHERE id = ?", {id});
}

Task<Result<>> SshHostQueries::save_remote_disk(std::string ssh_host, std::string disk,
                                                bool is_doomed) {
  return query(
      "INSERT INTO remote_disks VALUES (?1, ?2, ?3) ON CONFLICT (disk) DO UPDATE SET doomed = ?3",
      {disk, ssh_host, int64_t{is_doomed}});
}

Task<Result<>> SshHostQueries::delete_remote_disk(std::string disk) {
  return query("DELETE FROM remote_disks WHERE disk = ?", {disk});
}

}  // namespace carrel::db

#include "backends/remote/cloud/cloud_machine_queries.h"

namespace carrel::db {

Task<Result<std::vector<CloudMachineRow>>> CloudMachineQueries::load_cloud_machines() {
  const auto read = [](const Row& row) {
    const ProviderSettings settings{.kind = row.text(5),
                                    .url = row.text(6),
                                    .api_key = row.text(7),
                                    .connect = row.text(8),
                                    .stop = row.text(9),
                                    .destroy = row.text(10),
                                    .folder = row.text(11)};
    return CloudMachineRow{row.text(0),        row.text(1),   settings,    row.text(2),
                           row.number(3) != 0, row.number(4), row.text(12)};
  };
  return select_all(
      concat("SELECT name, install, id, running, doubt_until_ms, kind, url, api_key, connect, "
             "stop, destroy, folder, account FROM rentals WHERE install ",
             node_.empty() ? "> ?" : "= ?"),
      {node_}, read);
}

Task<Result<>> CloudMachineQueries::save_cloud_machine(CloudMachineRow cloud_machine) {
  const ProviderSettings& settings = cloud_machine.settings;
  return query(
      "INSERT INTO rentals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13) ON "
      "CONFLICT (name) DO UPDATE SET id = ?3, running = ?4, doubt_until_ms = ?5, url = ?7, "
      "api_key = ?8, connect = ?9, stop = ?10, destroy = ?11, folder = ?12, account = ?13",
      {cloud_machine.name, cloud_machine.install, cloud_machine.id,
       int64_t{cloud_machine.is_running}, cloud_machine.doubt_until_ms, settings.kind, settings.url,
       settings.api_key, settings.connect, settings.stop, settings.destroy, settings.folder,
       cloud_machine.account});
}

Task<Result<>> CloudMachineQueries::delete_cloud_machine(std::string name) {
  return query("DELETE FROM rentals WHERE name = ?", {name});
}

}  // namespace carrel::db

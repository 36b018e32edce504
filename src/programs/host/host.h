#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include "backends/namespaces/namespace_backend.h"
#include "ipc/link.h"
#include "protocol/host_calls.h"

namespace carrel::host {

// Serves a remote daemon, with either the namespace backend or the whole of a rented machine. Every
// sandbox ends when the link does, so no sandbox keeps running unsupervised.
class Host {
 public:
  // `folder` is this installation's folder on this machine. wire::HostOptions explains
  // `shuts_network`.
  Host(Loop& loop, std::string folder, bool shuts_network)
      : loop_(loop), folder_(std::move(folder)), shuts_network_(shuts_network), changed_(loop) {}

  Task<> serve(Fd stream);

 private:
  using Call = std::shared_ptr<Channel>;
  using Reply = Task<Result<std::string>>;

  Task<> answer(Call call, std::string request);
  Reply perform(Call call, wire::IdentifySshHost request);
  Reply perform(Call call, wire::ClaimStateFolder request);
  Reply perform(Call call, wire::KeepAlive request);
  Reply perform(Call call, wire::PutBundle request);
  Reply perform(Call call, wire::StartMachine request);
  Reply perform(Call call, wire::KeepDisk request);
  Reply perform(Call call, wire::EnforceLimits request);
  Reply perform(Call call, wire::AttachBundle request);
  Reply perform(Call call, wire::EndMachine request);
  Reply perform(Call call, wire::RemoveDisk request);

  Result<std::shared_ptr<Machine>> machine(uint32_t id) const;
  std::string path(std::string_view kind, std::string_view name = {}) const;
  Task<Result<std::unique_ptr<Machine>>> start_machine(wire::StartMachine request);
  // These block.
  Result<std::string> identify(const wire::IdentifySshHost& request) const;
  Result<> claim();
  std::vector<std::string> tidy(const std::vector<std::string>& bundles) const;

  Loop& loop_;
  std::string folder_;
  bool shuts_network_;
  // The random id that this process wrote to the ticket file. A newer carrel-host asks to take over
  // the machine by writing its own id there.
  std::string ticket_;
  Fd lock_;
  bool in_charge_ = false;
  // Exactly one of these two is set once this process has taken charge of the machine.
  std::string rented_as_;
  std::optional<local::NamespaceBackend> backend_;
  std::shared_ptr<Link> link_;
  std::map<uint32_t, std::shared_ptr<Machine>> machines_;
  size_t open_calls_ = 0;
  Event changed_;
};

}  // namespace carrel::host

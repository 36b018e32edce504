#pragma once

#include <memory>
#include <optional>
#include <string>
#include "backends/remote/cloud/vendor.h"
#include "backends/remote/ssh/ssh_host.h"
#include "egress/secrets.h"

namespace carrel::remote {

// The dependencies that all cloud machines share. They must outlive every CloudMachine.
struct CloudMachineParts {
  Loop& loop;
  db::CloudMachineQueries& queries;
  const Secrets& secrets;
  HttpClient& http_client;
  // The daemon's own folder of bundles.
  std::string bundles;
};

// One machine that a vendor creates for one sandbox. Its row is stored from before the machine is
// created until it is known to be destroyed.
class CloudMachine : public std::enable_shared_from_this<CloudMachine> {
 public:
  CloudMachine(const CloudMachineParts& parts, db::CloudMachineRow row);

  // Connects to the machine and starts the sandbox. If `spec` names no disk, creates the machine
  // first.
  Task<Result<std::unique_ptr<Machine>>> start(const MachineSpec* spec);
  // Extends, stops and destroys the machine as each action falls due. Returns once the machine is
  // destroyed, or after close().
  Task<> tend();
  void doom();
  // Adopts corrected `stop` and `destroy` commands and a corrected reference to the API key, if
  // `settings` lead to the same machine and account.
  void learn_from(const ProviderSettings& settings);
  bool is_doomed() const { return is_doomed_; }

  void check_heartbeat();
  // Fails a start that is under way, and any later one.
  void interrupt();
  // Makes tend() return after one last attempt at the pending action.
  void close();
  std::optional<Finding> diagnose() const;

 private:
  enum class PendingAction : uint8_t { none, extend, stop, destroy };

  Result<std::unique_ptr<Vendor>> vendor_with(const ProviderSettings& settings) const;
  Task<Result<>> save(db::CloudMachineRow row);
  // Returns a hash of the API key, or of the engine's variables for a `command` provider. Empty if
  // the key's secret cannot be read.
  std::string account_of(const ProviderSettings& settings) const;
  Task<Result<bool>> destroy(Vendor* vendor, Cancellation* cancellation);
  Task<Result<>> create(Keep keep, Cancellation* cancellation);
  Task<Result<>> connect(const MachineSpec* spec, Cancellation* cancellation);
  Task<Result<std::unique_ptr<Machine>>> bring_up(const MachineSpec* spec,
                                                  Cancellation* cancellation);
  static Task<> release(std::shared_ptr<CloudMachine> self, bool keeps_files);
  PendingAction next_action() const;
  // Returns true if the machine no longer exists.
  Task<Result<bool>> perform(PendingAction action, Cancellation* cancellation);
  void make_due(Clock::duration delay);
  // Ends the sandbox just before any stop that the vendor has found to be coming.
  void prepare_for_forced_stop(const Vendor& vendor);

  const CloudMachineParts& parts_;
  db::CloudMachineRow row_;
  // Held during every request to the vendor.
  Mutex vendor_mutex_;
  Event changed_;
  // Set from the time of connecting to the machine until its processes are known to have ended.
  std::shared_ptr<SshHost> ssh_host_;
  Cancellation* starting_ = nullptr;
  Cancellation* working_ = nullptr;
  std::optional<Timer> grace_;
  std::optional<Timer> forced_stop_;
  Machine::StopHandler announce_stop_;
  Clock::time_point due_;
  Clock::duration retry_delay_{};
  // Why the last action failed. Empty if it succeeded.
  std::string last_error_;
  bool is_doomed_ = false;
  // True if the provider's commands led to another sandbox's machine, which must not be stopped or
  // destroyed.
  bool reached_wrong_machine_ = false;
  bool is_interrupted_ = false;
  bool is_closed_ = false;
};

}  // namespace carrel::remote

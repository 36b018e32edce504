#pragma once

#include <memory>
#include <optional>
#include <string>
#include "backends/remote/cloud/vendor.h"
#include "backends/remote/ssh/ssh_host.h"
#include "egress/secrets.h"
#include "ipc/time_limit.h"

namespace carrel::remote {

struct CloudMachineParts {
  Loop& loop;
  db::CloudMachineQueries& queries;
  const Secrets& secrets;
  Web& web;
  // The folder of our own.
  std::string bundles;
};

// One machine that was made for one sandbox, from the intent to make it until it is known to be
// destroyed. It is stored for all of that time.
class CloudMachine : public std::enable_shared_from_this<CloudMachine> {
 public:
  CloudMachine(const CloudMachineParts& parts, db::CloudMachineRow row);

  // For a new one, this makes it.
  Task<Result<std::unique_ptr<Machine>>> start(const MachineSpec* spec);
  // Extends, stops and destroys it as each falls due. Returns true once it is no more, and false
  // after close().
  Task<bool> tend();
  void doom();
  // Takes over corrections: how to stop and destroy it, and the name of its key.
  void learn_from(const ProviderSettings& settings);
  bool is_doomed() const { return is_doomed_; }

  void check_pulse();
  // Fails a start that is under way, and any later one.
  void interrupt();
  // Leaves it one more attempt at what is due.
  void close();
  std::optional<Finding> diagnose() const;

 private:
  enum class PendingAction : uint8_t { none, extend, stop, destroy };

  Result<std::unique_ptr<Vendor>> vendor_with(const ProviderSettings& settings) const;
  Task<Result<>> save(db::CloudMachineRow row);
  // Empty if its key cannot be had.
  std::string account_of(const ProviderSettings& settings) const;
  Task<Result<bool>> destroy(Vendor* vendor, Cancellation* cancellation);
  Task<Result<>> create(Keep keep, Cancellation* cancellation);
  Task<Result<>> connect(const MachineSpec* spec, Cancellation* cancellation);
  Task<Result<std::unique_ptr<Machine>>> bring_up(const MachineSpec* spec,
                                                  Cancellation* cancellation);
  static Task<> release(std::shared_ptr<CloudMachine> self, bool keeps_files);
  PendingAction next_chore() const;
  // True if the machine is no more.
  Task<Result<bool>> perform(PendingAction chore, Cancellation* cancellation);
  void make_due(Clock::duration delay);

  const CloudMachineParts& parts_;
  db::CloudMachineRow row_;
  // Held while the vendor is asked anything.
  Mutex dealing_;
  Event changed_;
  // Set from the connection to a machine until its processes are known to have ended.
  std::shared_ptr<SshHost> ssh_host_;
  Cancellation* starting_ = nullptr;
  Cancellation* working_ = nullptr;
  std::optional<Timer> grace_;
  Clock::time_point due_;
  Clock::duration pause_{};
  // Why the last chore failed.
  std::string trouble_;
  bool is_doomed_ = false;
  // Its commands have led to the machine of another sandbox, which they must not stop or destroy.
  bool leads_astray_ = false;
  bool is_interrupted_ = false;
  bool is_closed_ = false;
};

}  // namespace carrel::remote

#pragma once

#include <memory>
#include <optional>
#include <string>
#include "backends/remote/cloud/cloud_machine_queries.h"
#include "backends/remote/shell.h"
#include "egress/http_client.h"
#include "protocol/host_options.h"

namespace carrel::remote {

// If a machine's term is not extended for this long, the vendor acts by itself: it stops a machine
// whose files are kept, and deletes any other.
inline constexpr auto kCloudMachineTerm = std::chrono::minutes(5);
inline constexpr auto kLongestCreation = std::chrono::minutes(5);

// The interface to whatever creates machines: a service, or the user's own commands. Each object
// manages one machine.
class Vendor {
 public:
  Vendor() = default;
  Vendor(const Vendor&) = delete;
  Vendor& operator=(const Vendor&) = delete;
  virtual ~Vendor() = default;

  struct Made {
    // The vendor's own id for the machine. Empty if the vendor assigns none.
    Result<std::string> id;
    // True if a machine may exist, now or later, even though `id` is an error.
    bool is_in_doubt = false;
  };
  virtual Task<Made> create(bool keeps_files, Cancellation* cancellation) = 0;

  // Wakes the machine, sets its network as the settings say, and opens a shell on it. Fails with
  // not_found only if the machine is gone for good.
  virtual Task<Result<std::shared_ptr<Shell>>> connect(Cancellation* cancellation) = 0;
  virtual wire::HostOptions host_options() const { return {}; }
  // Returns the error to report for a shell that ended before it answered.
  virtual Error explain(Error error, const Shell::ExitInfo& exit_info) const;

  // extend(), stop() and destroy() can be repeated, and succeed on a machine that is gone. extend()
  // restarts the machine's term.
  virtual Task<Result<>> extend(Cancellation* cancellation) = 0;
  virtual Task<Result<>> stop(Cancellation* cancellation) = 0;
  // If the machine has no id, finds it by its labels. Returns true if a machine is known to have
  // existed.
  virtual Task<Result<bool>> destroy(Cancellation* cancellation) = 0;

  struct ForcedStop {
    Clock::time_point at;
    // Reads well after the word "because".
    std::string cause;
  };
  // Set if the last connect() or extend() found that the vendor will stop the machine before its
  // term is over, whatever it is asked.
  virtual std::optional<ForcedStop> forced_stop() const { return std::nullopt; }
};

// What a Vendor is constructed from. The loop and the client must outlive the vendor.
struct VendorParts {
  Loop& loop;
  HttpClient& http_client;
  db::CloudMachineRow row;
  // The API key, with its secret expanded.
  std::string key;
};

std::unique_ptr<Vendor> command_vendor(const VendorParts& parts);
std::unique_ptr<Vendor> e2b_vendor(const VendorParts& parts);
std::unique_ptr<Vendor> daytona_vendor(const VendorParts& parts);

// Returns "carrel-INSTALL-NAME", which is valid as a host name and differs from the name of any
// other install's machine.
std::string machine_name(const db::CloudMachineRow& row);

}  // namespace carrel::remote

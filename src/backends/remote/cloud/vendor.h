#pragma once

#include <memory>
#include <string>
#include "backends/remote/cloud/cloud_machine_queries.h"
#include "backends/remote/shell.h"
#include "egress/web.h"

namespace carrel::remote {

// What the vendor does by itself to a machine that it has not heard about for this long: it stops
// one whose files are kept, and deletes any other.
inline constexpr auto kCloudMachineTerm = std::chrono::minutes(5);
inline constexpr auto kLongestCreation = std::chrono::minutes(5);

// Whoever makes machines: a service, or the user's own commands. One object is for one machine.
class Vendor {
 public:
  Vendor() = default;
  Vendor(const Vendor&) = delete;
  Vendor& operator=(const Vendor&) = delete;
  virtual ~Vendor() = default;

  struct Made {
    // The vendor's own name for it, if it has one.
    Result<std::string> id;
    // Whether a failure may yet leave a machine, now or later.
    bool is_in_doubt = false;
  };
  virtual Task<Made> create(bool keeps_files, Cancellation* cancellation) = 0;

  // Wakes it, with its network as the settings say. Fails with not_found only if it is gone for
  // good.
  virtual Task<Result<std::shared_ptr<Shell>>> connect(Cancellation* cancellation) = 0;
  // Explains a shell that ended before it answered.
  virtual Error explain(Error error, const Shell::ExitInfo& exit_info) const;

  // The next three can be repeated, and succeed on a machine that is gone.
  // Starts its term afresh.
  virtual Task<Result<>> extend(Cancellation* cancellation) = 0;
  virtual Task<Result<>> stop(Cancellation* cancellation) = 0;
  // Without an id, it finds the machine by its labels.
  // True if it knows that there was one.
  virtual Task<Result<bool>> destroy(Cancellation* cancellation) = 0;
};

struct VendorParts {
  Loop& loop;
  Web& web;
  db::CloudMachineRow cloud_machine;
  // With its secret put in.
  std::string key;
};

std::unique_ptr<Vendor> command_vendor(const VendorParts& parts);
std::unique_ptr<Vendor> e2b_vendor(const VendorParts& parts);
std::unique_ptr<Vendor> daytona_vendor(const VendorParts& parts);

// "carrel-INSTALL-NAME": fit for a host name, and never that of another install's machine.
std::string machine_name(const db::CloudMachineRow& cloud_machine);

}  // namespace carrel::remote

#include "backends/remote/cloud/vendor.h"
#include "lib/base/text.h"

namespace carrel::remote {

Error Vendor::explain(Error error, const Shell::ExitInfo& exit_info) const {
  return {Code::provider_unavailable, error.message + exit_info.reason(),
          "nothing was run; try again"};
}

std::string machine_name(const db::CloudMachineRow& cloud_machine) {
  return concat("carrel-", cloud_machine.install, "-", cloud_machine.name);
}

}  // namespace carrel::remote

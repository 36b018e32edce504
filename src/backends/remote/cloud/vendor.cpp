#include "backends/remote/cloud/vendor.h"
#include "lib/base/text.h"

namespace carrel::remote {

Error Vendor::explain(Error error, const Shell::ExitInfo& exit_info) const {
  return {Code::provider_unavailable, error.message + exit_info.reason(),
          "nothing was run; try again"};
}

std::string machine_name(const db::CloudMachineRow& row) {
  return concat("carrel-", row.install, "-", row.name);
}

}  // namespace carrel::remote

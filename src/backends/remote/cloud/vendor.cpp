#include "backends/remote/cloud/vendor.h"
#include "lib/base/text.h"

namespace carrel::remote {

Error Vendor::explain(Error error, const Shell::Parting& parting) const {
  return {Code::provider_unavailable, error.message + parting.reason(),
          "nothing was run; try again"};
}

std::string machine_name(const db::Rental& rental) {
  return concat("carrel-", rental.install, "-", rental.name);
}

}  // namespace carrel::remote

#include "programs/guest/network.h"

#include <algorithm>

#include "lib/base/files.h"
#include "lib/base/text.h"

namespace carrel::guest {

Result<uint64_t> refused_connections() {
  // The first line names the IPv4 counters, and the second has their values.
  CARREL_TRY(const std::string table, read_file("/proc/net/snmp"));
  const auto lines = split(table, '\n');
  std::optional<uint64_t> refused;
  if (lines.size() >= 2) {
    const auto names = split(lines[0], ' ');
    const auto values = split(lines[1], ' ');
    const auto column =
        static_cast<size_t>(std::ranges::find(names, "OutNoRoutes") - names.begin());
    if (column < values.size()) refused = parse_unsigned(values[column]);
  }
  if (!refused) {
    return fail(Code::unenforceable, "the kernel does not count refused connections",
                "leave out --fail-on-denial");
  }
  // This file is missing where IPv6 is off.
  const std::string ipv6 = read_file("/proc/net/snmp6").value_or("");
  return *refused + keyed_number(ipv6, "Ip6OutNoRoutes").value_or(0);
}

}  // namespace carrel::guest

#include "core/daemon_settings.h"

#include "base/text.h"

namespace carrel {

Result<DaemonSettings> read_daemon_settings(const VariableLookup& lookup) {
  const auto number = [&](const char* name, std::string_view flag, uint64_t least, uint64_t most,
                          uint64_t otherwise) -> Result<uint64_t> {
    const std::optional<std::string> text = lookup(name);
    if (!text) return otherwise;
    const auto value = parse_unsigned(trim(*text));
    if (value && *value >= least && *value <= most) return *value;
    return fail(Code::invalid_request, concat(name, flag, " is ", quote(*text)),
                concat("give a whole number from ", least, " to ", most));
  };
  DaemonSettings settings;
  CARREL_TRY(settings.pool_size, number(kPoolVariable, " (or --pool)", 0, 256, settings.pool_size));
  CARREL_TRY(settings.most_sandboxes,
             number(kMaxSandboxesVariable, " (or --max-sandboxes)", 1, 1'000'000, 0));
  CARREL_TRY(const uint64_t pass, number(kPassDescriptorsVariable, "", 0, 1, 1));
  settings.pass_descriptors = pass == 1;
  return settings;
}

}  // namespace carrel

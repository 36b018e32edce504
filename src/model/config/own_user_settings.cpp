#include "model/config/own_user_settings.h"

#include <sys/stat.h>

#include <set>

#include "lib/base/files.h"
#include "lib/base/system.h"

namespace carrel {

std::string read_own_file(const std::string& path) {
  struct stat status{};
  const bool is_file =
      path.starts_with('/') && ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  return is_file ? read_file(path, size_t{4} << 20U).value_or("") : "";
}

std::string own_variable(const std::string& name) {
  return environment_variable(name.c_str()).value_or("");
}

UserSettings own_user_settings() { return {read_own_file, own_variable, names_in}; }

std::vector<std::string> preset_variables() {
  std::set<std::string> names = variables_read_by_presets(own_user_settings());
  // Git finds its credential helper by these, and the helper its keyring.
  names.insert({"GIT_CONFIG_GLOBAL", "DBUS_SESSION_BUS_ADDRESS"});
  std::vector<const char*> pointers;
  for (const std::string& name : names) {
    if (!name.starts_with("CARREL_")) pointers.push_back(name.c_str());
  }
  return environment_variables(pointers);
}

}  // namespace carrel

#pragma once

#include <map>

#include "lib/json/json.h"
#include "model/config/daemon_settings.h"
#include "model/environment/agent_settings.h"
#include "model/environment/tool_settings.h"
#include "protocol/content_calls.h"

namespace carrel::turns {

// One of the folders of harnesses/.
struct Profile {
  std::string name;
  std::string title;
  // The first is its default.
  std::vector<ModelApi> apis;
  // Changes with any of its packages.
  std::string pin;
  json::object data;

  std::string default_model(ModelApi api) const;
  BundleReference bundle() const { return {"harness-" + name, pin}; }
};
std::span<const Profile> profiles();
// Null if there is none.
const Profile* find_profile(std::string_view name);

// The packages that it asks for itself, as NAME@VERSION.
std::vector<std::string> pinned_versions(const Profile& profile);
// All that this machine needs. Two variables can name mirrors.
Result<std::vector<wire::Package>> packages_of(const Profile& profile,
                                               const VariableLookup& lookup);

// What a profile's placeholders stand for.
struct Places {
  std::string url;
  std::string key;
  std::string model;
  std::string bundle;
  std::string state;
  // Where it works.
  std::string directory;
};

inline constexpr std::string_view kShimProgram = "/run/carrel/bin/carrel-guest";
inline constexpr std::string_view kShimServer = "carrel";

// How to start a harness.
struct Launch {
  std::vector<std::string> argv;
  std::vector<std::string> variables;
  std::map<std::string, std::string> files;
  // Otherwise one of the files names the shim.
  bool mcp_in_session = true;
  json::value session_meta;
  // Sent first in a new session. It reaches no model.
  std::string opening_prompt;
};
// `conditions` are those of its `when` entries that hold.
Launch launch_of(const Profile& profile, std::span<const std::string_view> conditions,
                 const Places& places);
// For any other ACP agent, which gets the API's usual variables.
Launch launch_of(const std::vector<std::string>& command, std::optional<ModelApi> api,
                 const Places& places);

}  // namespace carrel::turns

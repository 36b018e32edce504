#pragma once

#include <map>

#include "lib/json/json.h"
#include "model/config/daemon_settings.h"
#include "model/environment/agent_settings.h"
#include "model/environment/sandbox_paths.h"
#include "model/environment/tool_settings.h"
#include "protocol/content_calls.h"

namespace carrel::turns {

// A built-in harness, as described by a folder of harnesses/. JSON has no comments, so the reasons
// for the profiles' less obvious settings are here:
// - Pi's default models are named, so that another vendor's key cannot change its choice.
// - OpenCode's default models are named, because its own order puts a pro mode or an image model
//   first.
// - Codex's subagents are off, because its turn can end while they run.
// - Gemini's `directWebFetch` keeps fetching inside the sandbox.
struct Profile {
  std::string name;
  std::string title;
  // The model APIs that the harness speaks. The first is its default.
  std::vector<ModelApi> apis;
  // A hash that changes when any pinned package does.
  std::string pin;
  json::object data;

  std::string default_model(ModelApi api, std::span<const std::string_view> conditions) const;
  BundleReference bundle() const { return {"harness-" + name, pin}; }
};
std::span<const Profile> profiles();
// Null if there is none.
const Profile* find_profile(std::string_view name);

// The harness's direct dependencies, as NAME@VERSION.
std::vector<std::string> pinned_versions(const Profile& profile);
// Every package that the harness needs on this machine. Environment variables can name an npm
// mirror and a conda mirror.
Result<std::vector<wire::Package>> packages_of(const Profile& profile,
                                               std::span<const std::string> variables);

// What a profile's placeholders stand for.
struct Places {
  std::string url;
  std::string key;
  std::string model;
  std::string bundle;
  std::string state;
  // The harness's working directory.
  std::string directory;
  // The top of its project, or else its working directory.
  std::string project;
};

inline constexpr std::string_view kShimServer = "carrel";

// How to start a harness.
struct Launch {
  std::vector<std::string> argv;
  std::vector<std::string> variables;
  std::map<std::string, std::string> files;
  // Those of `files` in which the harness keeps settings of its own, which must stay.
  std::vector<std::string> merged_files;
  // The shim is named when the ACP session is opened. If false, one of `files` names it.
  bool mcp_in_session = true;
  json::value session_meta;
  // A prompt that is sent first in a new session. It reaches no model.
  std::string opening_prompt;
};
// Fills in the placeholders in one pass, so that no value is mistaken for a placeholder.
std::string filled(std::string_view text, const Places& places);
// RFC 7396.
void merge_patch(json::value& target, const json::value& patch);

// Applies the profile's `when` entries whose tests are met by `conditions`.
Launch launch_of(const Profile& profile, std::span<const std::string_view> conditions,
                 const Places& places);
// For a custom ACP agent, which gets the model API's standard variables.
Launch launch_of(const std::vector<std::string>& command, std::optional<ModelApi> api,
                 const Places& places);

}  // namespace carrel::turns

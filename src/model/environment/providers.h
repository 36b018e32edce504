#pragma once

#include <array>
#include <compare>
#include <optional>
#include <span>
#include <string>
#include <vector>
#include "lib/base/result.h"

namespace carrel {

struct Boundary;
struct Environment;

// One table of [providers].
struct ProviderSettings {
  std::string key;
  std::string kind;
  // The destination, in the form that ssh takes.
  std::string host;
  std::vector<std::string> options;

  std::string url;
  std::string sandbox_url;
  // Its ${secret:NAME} references are not expanded yet.
  std::string api_key;
  // E2B's template, or Daytona's snapshot.
  std::string image;

  // The four commands are scripts for `sh -c`, and run in `folder`.
  std::string create;
  std::string connect;
  std::string stop;
  std::string destroy;
  std::string folder;

  // If true, the provider's machines keep whatever network access they come with.
  bool is_open = false;
  auto operator<=>(const ProviderSettings&) const = default;

  // True if the provider creates a whole machine for each sandbox.
  bool rents() const;
  // Says where the provider's machines are, for messages.
  std::string place() const;
};

// The features that a kind of provider is known to support. Each is false by default, so a new kind
// claims none.
struct Abilities {
  std::string_view kind;
  bool tools = false;
  bool model_requests = false;
  bool harness_files = false;
  bool shut_network = false;
  bool network_rules = false;
  bool limits = false;
  bool disk_limit = false;
  bool mounts = false;
  bool images = false;
  bool copies = false;
};

inline constexpr std::string_view kSshProvider = "ssh";
inline constexpr std::string_view kCommandProvider = "command";
inline constexpr std::string_view kE2bProvider = "e2b";
inline constexpr std::string_view kDaytonaProvider = "daytona";
// A cloud machine's disk is named with this prefix, a colon and the machine's name.
inline constexpr std::string_view kCloudDiskPrefix = "rented";
bool is_rented_disk(std::string_view disk);
// Whether the disk is on an ssh host or a rented machine.
bool is_remote_disk(std::string_view disk);

// Carrel always runs ssh with these settings. No configuration file or option overrides them.
inline constexpr auto kFixedSshSettings = std::to_array<std::string_view>(
    {"BatchMode=yes", "StrictHostKeyChecking=yes", "NoHostAuthenticationForLocalhost=no",
     "ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "ControlPath=none",
     "RemoteCommand=none", "RequestTTY=no"});

std::optional<Abilities> abilities_of(std::string_view kind);
// Returns the readable names of the abilities that are present if `has` is true, or else of those
// that are missing.
std::vector<std::string_view> ability_names(const Abilities& abilities, bool has);
// The abilities of every kind of provider.
std::span<const Abilities> all_abilities();

// Refuses settings that the environment's provider cannot enforce. `boundary` includes the
// conversation's own additions.
Result<> check_abilities(const Environment& environment, const Boundary& boundary,
                         bool is_host_image);

// The error for a caller that would take an empty list of denials as proof that there were none.
std::unexpected<Error> denials_unobserved();
std::unexpected<Error> files_elsewhere(std::string_view place);

}  // namespace carrel

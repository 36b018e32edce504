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
  // As ssh takes it.
  std::string host;
  std::vector<std::string> options;

  std::string url;
  std::string sandbox_url;
  // With its references to secrets.
  std::string api_key;
  // E2B's template, or Daytona's snapshot.
  std::string image;

  // Each is for `sh -c`, and runs in `folder`.
  std::string create;
  std::string connect;
  std::string stop;
  std::string destroy;
  std::string folder;

  // Its machines may have whatever network they come with.
  bool is_open = false;
  auto operator<=>(const ProviderSettings&) const = default;

  // It makes a whole machine for each sandbox.
  bool rents() const;
  // For messages.
  std::string place() const;
};

// What a kind of provider has been shown to do. A new one starts with nothing.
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
// The disk of a rented machine goes by this, a colon and the machine's name.
inline constexpr std::string_view kCloudDiskPrefix = "rented";
bool is_rented_disk(std::string_view disk);

// No file and no option changes these.
inline constexpr auto kFixedSshSettings = std::to_array<std::string_view>(
    {"BatchMode=yes", "StrictHostKeyChecking=yes", "NoHostAuthenticationForLocalhost=no",
     "ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes", "ControlPath=none",
     "RemoteCommand=none", "RequestTTY=no"});

std::optional<Abilities> abilities_of(std::string_view kind);
// Those that it has, or those that it lacks, in words.
std::vector<std::string_view> ability_names(const Abilities& abilities, bool has);
// In Markdown, for the manual.
std::string abilities_table();

// Refuses what its provider could not enforce. `boundary` has the conversation's own additions.
Result<> check_abilities(const Environment& environment, const Boundary& boundary,
                         bool is_host_image);

// For a caller that would take a lack of denials as proof that there were none.
std::unexpected<Error> denials_unobserved();
std::unexpected<Error> files_elsewhere(std::string_view place);

}  // namespace carrel

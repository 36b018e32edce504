#pragma once

#include <string_view>

// The paths of Carrel's own files, as a sandbox sees them.
namespace carrel {

// This folder is in memory, and no mount may overlap it.
inline constexpr std::string_view kRunFolder = "/run/carrel";

// The guest writes the install's certificate authority to these files: alone in the first, and
// together with the image's trusted certificates in the second.
inline constexpr std::string_view kAuthorityFile = "/run/carrel/ca.pem";
inline constexpr std::string_view kTrustFile = "/run/carrel/ca-bundle.pem";
// The folder that holds carrel-guest, for scripts that call tools.
inline constexpr std::string_view kOwnPrograms = "/run/carrel/bin";
// The folder that holds a link to carrel-guest named `sudo`. It comes early in the PATH of commands
// that may use sudo.
inline constexpr std::string_view kSudoFolder = "/run/carrel/sudo";
inline constexpr std::string_view kShimProgram = "/run/carrel/bin/carrel-guest";

inline constexpr std::string_view kJavaTrustFile = "/run/carrel/ca.jks";
inline constexpr std::string_view kSshAgentSocket = "/run/carrel/ssh-agent";
inline constexpr std::string_view kClientSettingsFolder = "/run/carrel/settings";

inline constexpr std::string_view kGitConfigFile = "/run/carrel/gitconfig";
inline constexpr std::string_view kGitIgnoreFile = "/run/carrel/gitignore";

// Where a sandbox on `host` sees the lists of the host's Debian packages.
inline constexpr std::string_view kPackageLists = "/run/carrel/dpkg-info";

inline constexpr std::string_view kHarnessPrograms = "/run/carrel/harness";
inline constexpr std::string_view kHarnessState = "/home/user/.carrel/harness";

}  // namespace carrel

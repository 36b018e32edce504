#pragma once

#include "model/policy/mounts.h"

namespace carrel {

// A kind of folder in which users keep their tools, or a tool its cache.
struct Toolchain {
  enum class Inclusion : uint8_t {
    // At its own path, if PATH or a virtualenv leads into it.
    when_used,
    // At its own path, if it exists.
    always,
    // In the sandbox's own home folder, if it exists.
    as_cache,
    // It has no usual place, and is known by what is in it or around it.
    when_recognised,
  };
  // It is stored with conversations.
  std::string_view name;
  Inclusion inclusion = Inclusion::when_used;
  // The variable that names its folder, and the folder's usual path from the home folder.
  const char* variable = nullptr;
  std::string_view usual_path;
  // If not empty, only this folder within it comes, because the rest may hold credentials.
  std::string_view part;
  // The files within what comes that may hold credentials, with spaces between. A "=" after one
  // empties it, in place of leaving it out.
  std::string_view masks;
};

inline constexpr std::string_view kCondaToolchain = "conda";
inline constexpr std::string_view kMavenRepository = "Maven's repository";
inline constexpr std::string_view kNpmCache = "npm's cache";
inline constexpr std::string_view kOptToolchain = "opt";
inline constexpr std::string_view kVirtualenvToolchain = "virtualenv";
// A single program, or a list of versions.
inline constexpr std::string_view kFileToolchain = "file";
// A tool's settings. The sandbox gets a copy, so that it never sees a token that is added later.
inline constexpr std::string_view kSettingsToolchain = "settings";
inline constexpr size_t kLargestToolSettings = size_t{64} << 10U;

std::span<const Toolchain> toolchains();
HostMount toolchain_mount(std::string_view name, const std::string& source);

}  // namespace carrel

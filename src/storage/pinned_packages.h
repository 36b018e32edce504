#pragma once

#include <span>

#include "lib/json/json.h"
#include "protocol/content_calls.h"

namespace carrel {

// A file that the build has put into the daemon.
struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};
// The file must be among them.
std::string_view embedded_text(std::span<const EmbeddedFile> files, std::string_view name);

#ifdef __aarch64__
inline constexpr std::string_view kCondaPlatform = "linux-aarch64";
#else
inline constexpr std::string_view kCondaPlatform = "linux-64";
#endif

// Returns `url` at the mirror that the first set variable of `names` gives for `origin`.
// `variables` are NAME=VALUE.
std::string at_mirror(std::string url, std::string_view origin, std::span<const char* const> names,
                      std::span<const std::string> variables);
// `pins` lists a URL and a SHA-256 digest for each package, by platform. Empty if it has none for
// this machine.
std::vector<wire::Package> conda_packages(const json::object* pins,
                                          std::span<const std::string> variables);

}  // namespace carrel

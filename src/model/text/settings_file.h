#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

// Lenient readers for the settings files of other programs.
namespace carrel {

using FlatSettings = std::map<std::string, std::string>;

// Trims `text`, and removes one pair of single or double quotes around it.
std::string_view without_quotes(std::string_view text);

// Adds the KEY=VALUE lines of a file, each with its section and a dot in front. With
// `has_long_values`, an indented line, or an item of a YAML list, goes on with the value above it.
void read_settings_into(FlatSettings& settings, const std::string& text,
                        std::string_view separators, bool has_long_values = false);

struct NetrcLogin {
  std::string user;
  std::string password;
};
// The login of the first machine that `is_wanted` accepts, or an empty one. A `default` entry is
// ignored.
NetrcLogin find_netrc_login(const std::string& text,
                            const std::function<bool(std::string_view machine)>& is_wanted);

}  // namespace carrel

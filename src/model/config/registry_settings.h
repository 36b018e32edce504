#pragma once

#include <functional>

#include <set>
#include "model/policy/network.h"

// Finds registries and their logins in the settings of the user's own package managers.
namespace carrel {

// The daemon's user's files and variables. Each gives an empty text for what is missing.
struct UserSettings {
  std::function<std::string(const std::string& path)> file;
  std::function<std::string(const std::string& name)> variable;
  std::function<std::vector<std::string>(const std::string& folder)> names;
};

struct RegistryLogin {
  // The whole value of Authorization, or else a user and a password.
  std::string authorization;
  std::string user;
  std::string password;
  // As npm keeps it.
  bool is_password_in_base64 = false;
  bool operator==(const RegistryLogin&) const = default;
};

struct OwnRegistry {
  Mirror mirror;
  RegistryLogin login;
  // The login is for what lies beneath this path.
  std::string login_path;
  // Set if the mirror's URL lacks a token: the path that the host wants in place of `login_path`.
  std::string path_with_token;
};

std::vector<OwnRegistry> find_registries(std::string_view preset, const UserSettings& settings);
// With any host's name, for the static programs, which cannot link the library that checks those.
std::vector<OwnRegistry> find_unchecked_registries(std::string_view preset,
                                                   const UserSettings& settings);
// The names of the variables that any preset looks at, with those that the user's files name.
std::set<std::string> variables_read_by_presets(const UserSettings& settings);

}  // namespace carrel

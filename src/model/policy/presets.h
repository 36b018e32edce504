#pragma once

#include "model/policy/network.h"

// Names, such as @npm, for what a common job needs of the network.
namespace carrel {

// It stands in a mirror's URL where the user's own has a token.
inline constexpr std::string_view kWithheldToken = "TOKEN-KEPT-OUTSIDE-THE-SANDBOX";
// As the header of an Injection, whose value is then a mirror's path with its token.
inline constexpr std::string_view kPathToken = "a token in the path";
// Returns a request's target with the token put back, or nullopt if it is not beneath the mirror.
std::optional<std::string> with_path_token(std::string_view target, std::string_view real_path);

inline constexpr std::string_view kSshAgentPreset = "@ssh-agent";

// The items of a list that has blanks or any of `spaces` between them.
std::vector<std::string> words_of(std::string_view list, std::string_view spaces = "\t\r\n");

inline bool is_preset(std::string_view text) { return text.starts_with('@'); }
// Returns the preset's usual spelling.
Result<std::string> parse_preset(std::string_view text);
// `name` is from parse_preset(). The mirrors and logins of the user's own settings are not added.
void add_preset(Network& network, const std::string& name);
// Lets the sandbox download from a mirror, and from nothing else there.
void add_mirror(Network& network, const Mirror& mirror);
// Whether `host` is one of the preset's own.
bool is_public_registry(std::string_view preset, std::string_view host);
// The preset that is the better way to allow `host`, since it brings mirrors and forbids
// publishing.
std::optional<std::string> registry_preset_of(std::string_view host);
RequestPattern downloads_under(std::string_view path);
RequestPattern npm_audits_under(std::string_view path);

}  // namespace carrel

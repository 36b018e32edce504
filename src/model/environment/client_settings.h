#pragma once

#include <array>
#include "model/environment/environment.h"
#include "model/environment/sandbox_paths.h"

// What programs in a sandbox need in order to trust the daemon's authority, to find the user's
// registries, and to use the ssh agent. None of it holds a credential.
namespace carrel {

void add_client_variables(Variables& variables, const Boundary& boundary, bool is_host_image);
// By their names in kClientSettingsFolder.
std::map<std::string, std::string> client_files(const Boundary& boundary);
// Returns where the client looks for such a file without a variable, or else an empty text.
std::string link_for_client_file(std::string_view name, std::string_view home);
// npm and Go save their own settings where these files are linked. So the links are made only when
// running processes lack the variables, and are removed at the sandbox's next start.
inline constexpr std::array kBrieflyLinkedFiles{"npmrc", "go.env"};

// The certificates of a PEM file, as a key store that Java opens without a password.
std::string java_trust_store(std::string_view certificates);

}  // namespace carrel

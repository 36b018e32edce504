#pragma once

#include "model/environment/environment.h"

namespace carrel {

// Reads a devcontainer.json as an environment. The file comes with a repository, so it gets no
// host, and of the machine only a review mount of that repository.
Result<Environment> parse_devcontainer(const EnvironmentFile& file, std::string_view stored_as);

}  // namespace carrel

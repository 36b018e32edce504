#pragma once

#include <set>

#include "model/environment/environment.h"

namespace carrel {

// Reads a devcontainer.json as an environment. The file comes with a repository, so it gets no
// host, and of the machine only a review mount of that repository.
Result<Environment> parse_devcontainer(const EnvironmentFile& file, std::string_view stored_as);

// What an image's label devcontainer.metadata adds to the file.
struct ImageMetadata {
  std::string user;
  // The keys that would have an effect, and that Carrel does not apply.
  std::set<std::string> left_out;
};
ImageMetadata read_image_metadata(const Image& image);

}  // namespace carrel

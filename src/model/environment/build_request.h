#pragma once

#include "model/environment/environment.h"

namespace carrel {

inline constexpr size_t kLargestDockerfile = size_t{1} << 20U;

struct BuildRequest {
  std::string name;
  // The Dockerfile's name, for errors, and its text.
  std::string file;
  std::string text;
  std::string stage;
  std::vector<NamedText> arguments;
  // The steps get the network and the limits of this target's environment.
  Target target;
  uint64_t step_timeout_ms = 3'600'000;
  bool ignores_cache = false;
  // If not empty, a hash of all of the above and of the context. Nothing is built if the image was
  // last made from the same.
  std::string recipe;
  CARREL_FIELDS(name, file, text, stage, arguments, target, step_timeout_ms, ignores_cache, recipe)
};

// What the caller has to bring to a build.
struct BuildNeeds {
  // Images to pull first. They may add to `paths`.
  std::vector<std::string> missing_images;
  // The parts of the context that it reads. "." stands for all.
  std::vector<std::string> paths;
  CARREL_FIELDS(missing_images, paths)
};

// The image that a call's sandbox needs first. The name is empty if there is nothing to do.
struct ImageNeed {
  std::string name;
  // Unset for an image to pull.
  std::optional<BuildSettings> build;
  // The sources of the mounts that a sandbox can write, and the paths that the mounts hide.
  std::vector<std::string> writable;
  std::vector<std::string> hidden;
  CARREL_FIELDS(name, build, writable, hidden)
};

}  // namespace carrel

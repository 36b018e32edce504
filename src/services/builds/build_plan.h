#pragma once

#include "model/environment/build_request.h"
#include "services/builds/stage_state.h"

namespace carrel::builds {

// One --mount of a RUN, by the names that Docker gives its options.
using MountOptions = Variables;
Result<MountOptions> parse_mount_options(std::string_view text);

bool is_url(std::string_view source);

// A Dockerfile with its caller's arguments: which stages it builds, and on what.
class BuildPlan {
 public:
  static Result<BuildPlan> make(const BuildRequest& request);

  // An earlier stage, an image's stored name, or neither for `scratch`.
  struct Source {
    std::optional<size_t> stage;
    std::string image;
  };

  const std::vector<Stage>& stages() const { return dockerfile_.stages; }
  size_t last_stage() const { return last_stage_; }
  StageState new_state() const { return {dockerfile_.escape, given_, global_}; }
  Result<Source> base_of(size_t stage) const;
  // Finds what a --from in that stage names.
  Result<Source> source_of(size_t stage, std::string_view name) const;

  // Every image that the last stage depends on, and every part of the context.
  Result<BuildNeeds> needs() const;

 private:
  Result<Source> find_source(size_t stage, std::string_view word, bool takes_number) const;
  Result<std::vector<Source>> sources_of(size_t stage, const Instruction& step,
                                         std::vector<std::string>& paths) const;

  std::string file_;
  Dockerfile dockerfile_;
  Variables given_;
  Variables global_;
  size_t last_stage_ = 0;
};

}  // namespace carrel::builds

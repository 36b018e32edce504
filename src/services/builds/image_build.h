#pragma once

#include "services/builds/build_plan.h"
#include "services/builds/step_runner.h"

namespace carrel::builds {

// Turns the instructions of one Dockerfile into steps.
class ImageBuild {
 public:
  // The files that COPY and a bind mount can take.
  struct Files {
    // Lowest first.
    std::vector<std::string> folders;
    std::string digest;
  };

  ImageBuild(const BuildPlan& plan, const StepRunner::Parts& parts, Files context)
      : plan_(plan),
        file_(parts.request.file),
        images_(parts.services.deps.images),
        output_(parts.output),
        steps_(parts),
        context_(std::move(context)) {}

  // Builds a stage, once, after those that it needs. The image lacks Carrel's top layer.
  Task<Result<Image>> stage(size_t index);

 private:
  Task<Result<Image>> image_of(BuildPlan::Source source);
  Task<Result<Files>> files_of(size_t stage, std::optional<std::string> from);
  Task<Result<>> begin(size_t stage, StageState* state);
  Task<Result<>> follow_instruction(size_t stage, const Instruction* instruction,
                                    StageState* state);
  Task<Result<>> make_directory(StageState* state);
  Task<Result<>> copy(size_t stage, const Instruction* instruction, StageState* state);
  Task<Result<>> run(size_t stage, const Instruction* instruction, StageState* state);
  Task<Result<std::optional<BuildMount>>> mount_of(size_t stage, std::string flag,
                                                   const StageState* state);
  Task<> say(std::string line);

  const BuildPlan& plan_;
  std::string file_;
  Images& images_;
  BuildOutput output_;
  StepRunner steps_;
  Files context_;
  std::map<size_t, Image> built_;
  std::map<size_t, Variables> arguments_;
  // An error has its place in the Dockerfile already.
  bool has_failed_ = false;
};

}  // namespace carrel::builds

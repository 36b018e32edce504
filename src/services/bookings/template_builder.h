#pragma once

#include "services/bookings/template_steps.h"

namespace carrel::bookings {

// Runs one build in a hidden sandbox of the caller's, and caches its steps as hidden snapshots. It
// does not use the Dockerfile builder, whose images and cache all tenants share.
class TemplateBuilder {
 public:
  TemplateBuilder(ConversationServices& core, Sandboxes& sandboxes, Worker& disk,
                  TemplateBuild& build, Recipe recipe)
      : core_(core),
        sandboxes_(sandboxes),
        disk_(disk),
        build_(build),
        who_(&build.who),
        recipe_(std::move(recipe)) {}

  // Leaves nothing but cached steps behind, unless it succeeds.
  Task<Result<>> run();

 private:
  Task<Result<>> build();
  Task<Result<>> choose_image();
  // Returns the name under which each step's result is cached.
  Result<std::vector<std::string>> cache_names(const Environment& environment) const;
  // Starts the sandbox from the last step that is cached, and returns how many steps are done.
  Task<Result<size_t>> resume(const std::vector<std::string>* names);
  Task<Result<Booked>> start_sandbox(std::optional<Booked> source, Booking terms);
  Task<Result<std::shared_ptr<SandboxHandle>>> enter(const Booked* sandbox);
  Task<Result<Booked>> take_snapshot(std::string name);
  Task<Result<>> cache(std::string name);
  // Tries the start command in a sandbox that is made from `result`, and stores it in `terms_`.
  Task<Result<>> try_start_command(const Booked* result);
  Task<> remove_temporary(std::string id);

  ConversationServices& core_;
  Sandboxes& sandboxes_;
  Worker& disk_;
  TemplateBuild& build_;
  Who who_;
  Recipe recipe_;
  int64_t term_ms_ = 0;
  // What the steps so far have set. It has no start command until that has been tried.
  Booking terms_;
  Booked sandbox_;
  std::optional<TemplateSteps> steps_;
  // The ids of the bookings that end with the build.
  std::set<std::string> temporary_;
};

// Stores `source` with `terms` as NAME:TAG, for all of the tags or for none. Each replaces any
// snapshot of that name.
Task<Result<>> store_tags(Sandboxes* sandboxes, Who who, Booked source, Booking terms,
                          std::string name, std::vector<std::string> tags);

}  // namespace carrel::bookings

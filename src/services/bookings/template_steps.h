#pragma once

#include "services/bookings/template_build.h"

namespace carrel::bookings {

// Carries out a template's steps in one sandbox. Archives are unpacked by that sandbox's own `tar`,
// so no entry can reach beyond it.
class TemplateSteps {
 public:
  // The steps change the settings and variables of `terms`. `disk` reads the archives.
  TemplateSteps(TemplateBuild& build, std::shared_ptr<SandboxHandle> sandbox, Booking& terms,
                Worker& disk)
      : build_(build), sandbox_(std::move(sandbox)), terms_(terms), disk_(disk) {}

  Task<Result<>> apply(const TemplateStep* step);

  // A snapshot has no /tmp, and a later step may need what is there. So a cached step holds a copy
  // of it elsewhere.
  Task<Result<>> save_tmp();
  Task<Result<>> restore_tmp();
  Task<Result<>> drop_saved_tmp();

 private:
  Task<Result<>> run(const TemplateStep* step);
  Task<Result<>> copy(const TemplateStep* step);
  Task<Result<>> change_directory(std::string path);
  Result<> set_variables(const std::vector<std::string>& names_and_values);
  Result<User> find_user(const std::string& name) const;
  Result<std::string> expanded(std::string_view word) const;
  Result<std::string> absolute(std::string_view path) const;
  // The current user, as chown takes it.
  std::string owner() const;

  Task<Result<>> run_as_root(std::string_view script, std::vector<std::string> arguments,
                             const Archive* input = nullptr);
  Task<Result<>> execute(Command command, const Archive* input);
  Task<> feed(std::shared_ptr<Channel> call, const Archive* input);

  TemplateBuild& build_;
  std::shared_ptr<SandboxHandle> sandbox_;
  Booking& terms_;
  Worker& disk_;
};

}  // namespace carrel::bookings

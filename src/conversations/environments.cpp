#include "conversations/environments.h"

#include "base/text.h"

namespace carrel {

Result<ChosenEnvironment> Environments::from_file(const EnvironmentFile& file) const {
  for (const auto& [name, stored] : stored_) {
    if (stored.file == file) return ChosenEnvironment{.environment = stored.environment};
  }
  CARREL_TRY(Environment parsed, parse_environment(file));
  store::NewRevision revision{.name = parsed.name, .file = file};
  return ChosenEnvironment{std::make_shared<Environment>(std::move(parsed)), std::move(revision)};
}

Task<Result<ChosenEnvironment>> Environments::resolve(EnvironmentChoice choice,
                                                      std::string fallback) {
  if (const auto* file = std::get_if<EnvironmentFile>(&choice)) co_return from_file(*file);
  const auto* named = std::get_if<std::string>(&choice);
  const std::string& name = named != nullptr ? *named : fallback;
  if (name == kDefaultEnvironment) co_return ChosenEnvironment{.environment = default_};
  if (!stored_.contains(name)) {
    CARREL_CO_TRY(const std::optional<EnvironmentFile> file,
                  co_await store_.find_environment(name));
    if (!file) {
      co_return fail(
          Code::invalid_environment, concat(quote(name), " is not a stored environment"),
          concat("names are in the ENVIRONMENT column of `carrel ls`; for a file, write ./", name));
    }
    CARREL_CO_TRY(Environment parsed, parse_environment(*file));
    // A newer revision may have been stored during the wait, and emplace keeps it.
    stored_.emplace(name, Stored{*file, std::make_shared<Environment>(std::move(parsed))});
  }
  co_return ChosenEnvironment{.environment = stored_.at(name).environment};
}

void Environments::remember(const ChosenEnvironment& chosen) {
  if (!chosen.revision) return;
  stored_[chosen.revision->name] = {chosen.revision->file, chosen.environment, Clock::now()};
}

bool Environments::revised_since(const std::string& name, Clock::time_point time) const {
  const auto found = stored_.find(name);
  return found != stored_.end() && found->second.revised >= time;
}

}  // namespace carrel

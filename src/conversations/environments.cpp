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
      co_return fail(Code::invalid_environment,
                     concat(quote(name), " is neither a file nor a stored environment"),
                     "give the path of a TOML file, or a name from `carrel ls`");
    }
    CARREL_CO_TRY(Environment parsed, parse_environment(*file));
    // A newer revision may have been stored during the wait, and emplace keeps it.
    stored_.emplace(name, Stored{*file, std::make_shared<Environment>(std::move(parsed))});
  }
  co_return ChosenEnvironment{.environment = stored_.at(name).environment};
}

void Environments::remember(const ChosenEnvironment& chosen) {
  if (chosen.revision) stored_[chosen.revision->name] = {chosen.revision->file, chosen.environment};
}

}  // namespace carrel

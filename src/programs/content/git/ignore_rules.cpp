#include "programs/content/git/ignore_rules.h"

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/policy/mounts.h"

namespace carrel::git {

using overlays::child_path;

Result<IgnoreRules::StandIn*> IgnoreRules::make_stand_in(const Location& location) {
  CARREL_TRY(IgnoreFiles rules,
             IgnoreFiles::create(concat(scratch_, "/", stand_ins_.size()), location.common_folder));
  return stand_ins_.emplace_back(std::make_unique<StandIn>(location, std::move(rules))).get();
}

Result<const IgnoreRules::Scope*> IgnoreRules::scope_of(const std::string& folder) {
  if (const auto known = scopes_.find(folder); known != scopes_.end()) return &known->second;
  const std::string& source = overlay_.mount().source;
  Scope scope;
  if (folder.empty()) {
    const Location location = repository_around(source).value_or(Location{.work_tree = source});
    CARREL_TRY(scope.stand_in, make_stand_in(location));
    // The source may lie deep in its repository, beneath further rules.
    const std::string inner = path_within(source, location.work_tree);
    for (const std::string_view name : split(inner, '/')) {
      CARREL_CHECK(scope.stand_in->rules.add_from_host(location.work_tree, scope.path));
      // A folder that the repository around it ignores, as one of dotfiles does, stands alone.
      if (matches(scope, std::string(name), true)) {
        CARREL_TRY(scope.stand_in, make_stand_in({.work_tree = source}));
        scope.path.clear();
        break;
      }
      scope.path = child_path(scope.path, name);
    }
  } else {
    CARREL_TRY(const Scope* parent, scope_of(overlays::folder_of(folder)));
    scope = {parent->stand_in, child_path(parent->path, name_of(folder)), parent->ignored_part};
    if (!scope.ignored_part && matches(*parent, name_of(folder), true)) scope.ignored_part = folder;
    const bool has_git =
        !scope.ignored_part && overlays::look(overlay_.host(), folder + "/.git").exists();
    if (const auto nested = has_git ? repository_at(child_path(source, folder)) : std::nullopt) {
      CARREL_TRY(scope.stand_in, make_stand_in(*nested));
      scope.path.clear();
    }
  }
  const std::string file = child_path(folder, ".gitignore");
  const int layer =
      overlay_.look_written(file).is_file() ? overlay_.written_layer(file) : overlay_.host();
  if (!scope.ignored_part && overlays::look(layer, file).is_file()) {
    CARREL_CHECK(scope.stand_in->rules.add(
        scope.path, overlays::read_entry(layer, file, overlays::kLargestBase).value_or("")));
  }
  return &scopes_.emplace(folder, std::move(scope)).first->second;
}

bool IgnoreRules::matches(const Scope& scope, const std::string& name, bool is_folder) {
  return scope.stand_in->rules.matches(child_path(scope.path, name), is_folder);
}

bool IgnoreRules::is_tracked(StandIn& stand_in, const std::string& path, bool is_on_host) {
  if (!is_on_host || stand_in.location.git_folder.empty()) return false;
  const std::string file = stand_in.location.git_folder + "/index";
  if (!stand_in.index)
    stand_in.index = make<Index>("read the index", ::git_index_open, file.c_str());
  // If the index cannot be read, a change is better shown than hidden.
  return !*stand_in.index || ::git_index_find(nullptr, (*stand_in.index)->get(), path.c_str()) == 0;
}

bool IgnoreRules::is_tracked_in_sandbox(const StandIn& stand_in, const std::string& path) {
  if (&stand_in != stand_ins_.front().get()) return false;
  if (const IndexReader read = std::exchange(read_own_index_, nullptr)) {
    const std::optional<std::string> bytes = read();
    const std::string file = scratch_ + "/index";
    if (bytes && replace_file(file, *bytes, 0600))
      own_index_ = make<Index>("", ::git_index_open, file.c_str()).value_or(Index());
  }
  return own_index_ && ::git_index_find(nullptr, own_index_.get(), path.c_str()) == 0;
}

Result<std::optional<std::string>> IgnoreRules::ignored_part(const std::string& path,
                                                             bool is_folder) {
  CARREL_TRY(const Scope* scope, scope_of(overlays::folder_of(path)));
  const std::string name = name_of(path);
  if (!scope->ignored_part && !matches(*scope, name, is_folder)) return std::nullopt;
  const std::string in_repository = child_path(scope->path, name);
  if (!is_folder &&
      (is_tracked(*scope->stand_in, in_repository, overlay_.base_of(path).entry.exists()) ||
       is_tracked_in_sandbox(*scope->stand_in, in_repository)))
    return std::nullopt;
  return scope->ignored_part.value_or(path);
}

}  // namespace carrel::git

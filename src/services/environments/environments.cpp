#include "services/environments/environments.h"

#include <algorithm>

#include "egress/own_settings.h"
#include "lib/async/own_thread.h"
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "lib/json/schema.h"
#include "model/environment/start_point.h"
#include "services/environments/devcontainer.h"
#include "services/environments/mcp_config.h"

namespace carrel {
namespace {

constexpr std::string_view kStoreEnvironments =
    "use an environment file, or change stored environments";

db::Revision built_in() { return {.name = std::string(kDefaultEnvironment)}; }

Result<Environment> parse_any(const EnvironmentFile& file, std::string_view stored_as) {
  return (is_devcontainer_file(file.path) ? parse_devcontainer : parse_environment)(file,
                                                                                    stored_as);
}

// Parses an environment and also its tools' schemas, which parse_environment() keeps as text.
Result<Environment> parse_whole(const EnvironmentFile& file, std::string_view stored_as = {}) {
  CARREL_TRY(Environment parsed, parse_any(file, stored_as));
  for (const DeclaredTool& tool : parsed.tools->tools) {
    const Result<Schema> schema = Schema::parse(tool.input_schema);
    if (schema) continue;
    return fail(Code::invalid_environment,
                concat(printable(file.path), file.path.empty() ? "" : ": ", "the input_schema of ",
                       quote(tool.name), ": ", schema.error().message),
                schema.error().hint);
  }
  return parsed;
}

// Warns of a tool server that runs on the host and whose code the agent may be able to rewrite.
std::vector<std::string> server_warnings(const Environment& environment,
                                         std::span<const MountSource> sources) {
  std::vector<std::string> warnings;
  for (const ToolServer& server : environment.tools->servers) {
    for (size_t i = 0; server.on_host && i < sources.size(); ++i) {
      const auto is_there = [&](const std::string& word) {
        return is_within(plain_path(resolve_against(server.directory, word)), sources[i].path);
      };
      const HostMount& mount = environment.boundary.mounts[i];
      if (mount.mode != MountMode::rw || std::ranges::none_of(server.command, is_there)) continue;
      warnings.push_back(concat(
          "the server ", quote(server.key),
          " runs on the host, and its folder or command lies in the writable mount at ",
          quote(mount.target), ": if its code is there, the agent can change what the host runs"));
    }
  }
  return warnings;
}

std::unexpected<Error> not_stored(Code code, const std::string& name) {
  return fail(code, concat(quote(name), " is not a stored environment"),
              concat("`carrel env ls` lists them; on the command line, a file is ./", name));
}

}  // namespace

Result<ChosenEnvironment> Environments::from_file(const EnvironmentFile& file) const {
  for (const auto& [name, stored] : stored_) {
    if (!file.path.empty() && stored.file == file)
      return ChosenEnvironment{.environment = stored.environment.lend()};
  }
  CARREL_TRY(Environment parsed, parse_whole(file));
  db::NewRevision revision{.name = parsed.name, .file = file};
  return ChosenEnvironment{std::make_shared<Environment>(std::move(parsed)), std::move(revision)};
}

Task<Result<ChosenEnvironment>> Environments::resolve(const Authority* who,
                                                      EnvironmentChoice choice,
                                                      std::string fallback) {
  if (const auto* file = std::get_if<EnvironmentFile>(&choice)) {
    CARREL_CO_CHECK(require_admin(*who, kStoreEnvironments));
    co_return from_file(*file);
  }
  const auto* named = std::get_if<std::string>(&choice);
  const std::string& name = named != nullptr ? *named : fallback;
  CARREL_CO_CHECK(require_environment(*who, name));
  if (!stored_.contains(name)) {
    const Mutex::Lock lock = co_await changing_.lock();
    CARREL_CO_TRY(const auto revision, co_await queries_.find_environment(name));
    if (!revision && name != kDefaultEnvironment)
      co_return not_stored(Code::invalid_environment, name);
    CARREL_CO_TRY(Environment parsed, parse_any(revision.value_or(built_in()).file, name));
    // A newer revision may have been stored during the wait, and emplace keeps it.
    stored_.emplace(name, Stored{.environment = Lendable<const Environment>(
                                     std::make_shared<Environment>(std::move(parsed)))});
  }
  co_return ChosenEnvironment{.environment = stored_.at(name).environment.lend()};
}

Task<> Environments::remember(ChosenEnvironment chosen) {
  if (!chosen.revision) co_return;
  stored_[chosen.revision->name] = {chosen.revision->file, Lendable(chosen.environment),
                                    Clock::now()};
  co_await follower_(newest(chosen.environment->name));
}

Task<Result<>> Environments::reload(std::string name) {
  const Mutex::Lock lock = co_await changing_.lock();
  CARREL_CO_TRY(const auto revision, co_await queries_.find_environment(name));
  Result<Environment> parsed = parse_any(revision.value_or(built_in()).file, name);
  stored_.erase(name);
  // A revision that only a newer node can parse is refused at its next use here.
  if (!parsed || (!revision && name != kDefaultEnvironment)) co_return Result<>();
  const auto environment = std::make_shared<const Environment>(std::move(*parsed));
  stored_[name] = {.environment = Lendable(environment), .revised = Clock::now()};
  co_await follower_(newest(name));
  co_return Result<>();
}

std::shared_ptr<const Environment> Environments::newest(const std::string& name) const {
  const auto found = stored_.find(name);
  return found != stored_.end() ? found->second.environment.lend() : nullptr;
}

bool Environments::revised_since(const std::string& name, Clock::time_point time) const {
  const auto found = stored_.find(name);
  return found != stored_.end() && found->second.revised >= time;
}

Task<EnvironmentView> Environments::view_of(const Authority* who, db::Revision revision) {
  EnvironmentView view{.revision = std::move(revision)};
  bool is_unbuilt = false;
  const auto examine = [&]() -> Result<> {
    CARREL_TRY(Environment parsed, parse_whole(view.revision.file, view.revision.name));
    view.environment = std::make_shared<Environment>(std::move(parsed));
    view.revision.name = view.environment->name;
    Result<std::shared_ptr<const Image>> image = images_.find(view.environment->image);
    is_unbuilt = !image && view.environment->build;
    if (is_unbuilt) image = std::make_shared<Image>(Image{.digest = "", .on_host = false});
    CARREL_TRY(view.image, std::move(image));
    if (!is_unbuilt) CARREL_CHECK(start_user(*view.environment, *view.image));
    CARREL_CHECK(secrets_.check(view.environment->boundary.network));
    CARREL_CHECK(secrets_.check(*view.environment->tools));
    if (const auto& model = view.environment->agent.model) {
      CARREL_CHECK(secrets_.expand_header(model->key.value_or(""), "model.key"));
      for (const auto& [name, value] : model->headers)
        CARREL_CHECK(secrets_.expand_header(value, "model.headers"));
    }
    if (const auto remote = view.environment->remote())
      CARREL_CHECK(
          secrets_.expand_header(remote->api_key, concat("providers.", remote->key, ".key")));
    CARREL_CHECK(check_bundle_places(*view.environment->tools, view.environment->boundary.mounts));
    return runtime_.check(*view.environment, *view.image);
  };
  if (const Result<> usable = examine(); !usable) view.problem = usable.error();
  if (!view.environment)
    view.environment = std::make_shared<Environment>(Environment{.name = view.revision.name});
  view.limits = runtime_.limits_of(*view.environment);
  if (!who->scope.admin) {
    view.revision.file = {};
    co_return view;
  }
  const auto sources = co_await runtime_.locate(&view.environment->boundary, false);
  if (!sources && !view.problem) view.problem = sources.error();
  if (const Network& network = view.environment->boundary.network; !network.presets.empty()) {
    const auto job = [&] { return with_own_settings(network, network.presets); };
    view.own_network = co_await on_own_thread(&loop_, job);
  }
  view.warnings = network_warnings(view.environment->boundary.network);
  if (const std::string file = view.environment->tools->import_file; !file.empty()) {
    const auto job = [&] { return read_mcp_config(file); };
    const Result<McpConfig> config = co_await on_own_thread(&loop_, job);
    if (!config && !view.problem) view.problem = config.error();
    for (const auto& [key, reason] : config.value_or(McpConfig()).unusable)
      view.warnings.push_back(
          concat("the imported server ", quote(key), " cannot be used: ", reason));
  }
  if (is_unbuilt)
    view.warnings.emplace_back(
        "its image is not built yet; an admin's first use of it with -e builds that");
  if (!view.environment->providers.empty() && !view.environment->remote())
    view.warnings.push_back(
        concat("it has [providers], and its sandboxes run on the daemon's own machine; to use one, "
               "put provider = ",
               json_string(view.environment->providers.front().key), " at the top"));
  if (const auto& model = view.environment->agent.model;
      model && !model->key.value_or("").empty() && !model->key->contains("${secret:"))
    view.warnings.emplace_back(
        "model.key is written in the file, which a sandbox can read if it is in a mount; use "
        "${secret:NAME}");
  if (sources)
    std::ranges::move(server_warnings(*view.environment, *sources),
                      std::back_inserter(view.warnings));
  for (const MountSource& source : sources.value_or(std::vector<MountSource>()))
    view.warnings.insert(view.warnings.end(), source.warnings.begin(), source.warnings.end());
  co_return view;
}

Task<Result<>> Environments::examine_bundles(EnvironmentView* view) {
  view->bundles = co_await bundles_.resolve(view->environment->tools, Bundles::Purpose::start);
  for (const BundleState& each : view->bundles->all()) {
    if (!each.reason.empty())
      view->warnings.push_back(concat("the bundle ", quote(each.key),
                                      each.content ? ": " : " would not be mounted now, because ",
                                      each.reason));
  }
  co_return check_declared_names(*view->environment->tools, *view->bundles);
}

Task<Result<EnvironmentView>> Environments::check(const Authority* who, EnvironmentFile file,
                                                  std::string name) {
  CARREL_CO_CHECK(require_admin(*who, kStoreEnvironments));
  if (!name.empty()) CARREL_CO_CHECK(check_environment_name(name));
  const db::Revision revision{.name = name, .file = file};
  EnvironmentView view = co_await view_of(who, revision);
  if (view.problem) co_return std::unexpected(*view.problem);
  CARREL_CO_CHECK(co_await examine_bundles(&view));
  co_return view;
}

Task<Result<EnvironmentView>> Environments::apply(const Authority* who, EnvironmentFile file,
                                                  std::string name) {
  CARREL_CO_TRY(const EnvironmentView usable, co_await check(who, file, name));
  const db::NewRevision revision{usable.environment->name, std::move(file)};
  const Mutex::Lock lock = co_await changing_.lock();
  CARREL_CO_CHECK(co_await queries_.save_environment(revision));
  stored_[revision.name] = {{}, Lendable(usable.environment), Clock::now()};
  co_await follower_(newest(revision.name));
  Result<EnvironmentView> stored = co_await find(who, revision.name);
  if (stored) stored->warnings = usable.warnings;
  co_return stored;
}

Task<Result<EnvironmentView>> Environments::find(const Authority* who, std::string name) {
  CARREL_CO_CHECK(require_environment(*who, name));
  CARREL_CO_TRY(const auto revision, co_await queries_.find_environment(name));
  if (!revision && name != kDefaultEnvironment) co_return not_stored(Code::not_found, name);
  const db::Revision newest = revision.value_or(built_in());
  co_return co_await view_of(who, newest);
}

Task<Result<std::vector<EnvironmentView>>> Environments::list(const Authority* who) {
  CARREL_CO_TRY(std::vector<db::Revision> revisions, co_await queries_.list_environments());
  if (std::ranges::count(revisions, kDefaultEnvironment, &db::Revision::name) == 0)
    revisions.push_back(built_in());
  std::ranges::sort(revisions, {}, &db::Revision::name);
  std::vector<EnvironmentView> views;
  for (db::Revision& each : revisions) {
    if (!require_environment(*who, each.name)) continue;
    EnvironmentView view = co_await view_of(who, each);
    views.push_back(std::move(view));
  }
  co_return views;
}

Task<Result<>> Environments::remove(const Authority* who, std::string name) {
  CARREL_CO_CHECK(require_admin(*who, kStoreEnvironments));
  const Mutex::Lock lock = co_await changing_.lock();
  CARREL_CO_CHECK(co_await find(who, name));
  const bool is_default = name == kDefaultEnvironment;
  // Once the cache entry is erased, new callers wait for the lock. A caller that already holds the
  // environment may be creating a conversation.
  const auto cached = stored_.find(name);
  const bool held = !is_default && cached != stored_.end() && cached->second.environment.is_lent();
  int64_t conversations = 0;
  if (!held) {
    stored_.erase(name);
    CARREL_CO_TRY(conversations, co_await queries_.delete_environment(name, is_default));
  }
  if (is_default) co_await follower_(std::make_shared<Environment>());
  if (!held && conversations == 0) co_return Result<>();
  co_return fail(Code::conflict,
                 concat("the environment ", quote(name), " is in use by ",
                        held ? "a running sandbox" : concat(conversations, " conversation(s)")),
                 "remove its conversations first, in every tenant");
}

}  // namespace carrel

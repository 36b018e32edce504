#include "frontends/common/json_environment.h"
#include "frontends/http/paging.h"
#include "lib/base/text.h"
#include "services/views/summary.h"
#include "services/views/views.h"

namespace carrel::frontends::http {
namespace {

Handled get_environment(Exchange* x) {
  CARREL_CO_TRY(const auto view,
                co_await x->services().environments.find(x->who(), x->path.at("name")));
  co_return co_await x->response.reply(environment_json(view));
}

Task<Result<EnvironmentFile>> read_environment(Exchange* x) {
  const std::string& name = x->path.at("name");
  EnvironmentFile file{.path = name + ".toml"};
  CARREL_CO_TRY(file.text,
                co_await x->request.read_text(kLargestEnvironmentFile, "the environment"));
  // JSON is also recognised by its opening brace, which cannot start a TOML file, because curl
  // labels every body as a form by default.
  const std::string_view start = trim(without_byte_order_mark(file.text));
  // curl sends an empty body when it cannot read its file. Storing that would remove every limit.
  if (start.empty())
    co_return fail(Code::invalid_environment, "the body is empty",
                   "send the file, as with curl -T FILE; or {} for the defaults");
  // A revision keeps the place of the file that the environment came from. Relative paths start
  // there, and a mount that holds the file goes on protecting it.
  const Result<EnvironmentView> stored = co_await x->services().environments.find(x->who(), name);
  const std::string place = stored ? stored->revision.file.path : "";
  const bool is_json = x->head().lists("content-type", kJsonType) || start.starts_with('{');
  if (is_devcontainer_file(place) && x->head().lists("content-type", "application/toml") &&
      (is_json || start.starts_with('/'))) {
    file.path = place;
    co_return file;
  }
  if (is_json) {
    file.path.clear();
    CARREL_CO_TRY(file.text, environment_as_toml(file.text));
  }
  if (place.starts_with('/') && !is_devcontainer_file(place)) file.path = place;
  co_return file;
}

Handled put_environment(Exchange* x) {
  CARREL_CO_TRY(const EnvironmentFile file, co_await read_environment(x));
  CARREL_CO_TRY(const auto view,
                co_await x->services().environments.apply(x->who(), file, x->path.at("name")));
  co_return co_await x->response.reply(environment_json(view));
}

Handled check_environment(Exchange* x) {
  CARREL_CO_TRY(const EnvironmentFile file, co_await read_environment(x));
  CARREL_CO_TRY(const auto view,
                co_await x->services().environments.check(x->who(), file, x->path.at("name")));
  json::object body;
  json::array& rows = body["summary"].emplace_array();
  for (const auto& row : environment_summary(view, true)) rows.emplace_back(array_of(row));
  body["warnings"] = array_of(view.warnings);
  co_return co_await x->response.reply(body);
}

}  // namespace

std::vector<Route> environment_routes() {
  constexpr std::string_view kEnvironment = "/v1/environments/{name}";
  return {
      {.method = "GET",
       .path = kEnvironment,
       .operation = "getEnvironment",
       .summary = "Show an environment. Only an admin gets its source.",
       .gives = "Environment",
       .handle = get_environment},
      {.method = "PUT",
       .path = kEnvironment,
       .operation = "putEnvironment",
       .summary =
           "Store an environment, or a new revision of it, from TOML or the same keys as JSON.",
       .needs = Needs::admin,
       .takes = "application/toml application/json",
       .gives = "Environment",
       .handle = put_environment},
      {.method = "POST",
       .path = "/v1/environments/{name}/check",
       .operation = "checkEnvironment",
       .summary = "Say what an environment would allow, and store nothing.",
       .needs = Needs::admin,
       .takes = "application/toml application/json",
       .gives = "EnvironmentCheck",
       .handle = check_environment},
  };
}

}  // namespace carrel::frontends::http

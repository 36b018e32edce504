#include "frontends/e2b/templates.h"
#include "lib/base/text.h"

namespace carrel::frontends::e2b {
namespace {

constexpr std::string_view kUsualTag = ":default";

std::optional<Booked> find_snapshot(const Request& r, std::string_view name) {
  const std::string whole = snapshot_name(*r.who(), name);
  const std::vector<Booked> found = r.sandboxes.list(*r.who(), true, [&](const Booked& each) {
    return each.booking->template_name == whole || concat(each.key.id, kUsualTag) == whole;
  });
  return found.empty() ? std::nullopt : std::optional(found.front());
}

}  // namespace

std::string snapshot_name(const Authority& who, std::string_view given) {
  if (given.starts_with(who.scope.tenant + "/")) given.remove_prefix(who.scope.tenant.size() + 1);
  return concat(given, given.contains(':') ? "" : kUsualTag);
}

std::string snapshot_id(const Booked& snapshot) {
  const std::string& name = snapshot.booking->template_name;
  return name.empty() ? concat(snapshot.key.id, kUsualTag) : concat(snapshot.key.tenant, "/", name);
}

Task<Result<Template>> find_template(const Request* r, std::string name) {
  const std::string usual(kDefaultEnvironment);
  if (name.ends_with(kUsualTag)) name.resize(name.size() - kUsualTag.size());
  if (name == "base") co_return Template{usual};
  if (auto snapshot = find_snapshot(*r, name))
    co_return Template{snapshot->environment, "", snapshot};
  // An image may hold another tenant's work, so it needs the same permission as an environment.
  const Result<> allowed = require_environment(*r->who(), name);
  if (allowed && is_environment_name(name)) {
    const EnvironmentChoice named = name;
    const auto stored = co_await r->services().environments.resolve(r->who(), named, "");
    if (stored) co_return Template{name};
    if (stored.error().code != Code::invalid_environment) co_return std::unexpected(stored.error());
  }
  const std::string image = new_image_name(name).value_or(name);
  if (allowed && r->services().images.find(image)) co_return Template{usual, image};
  co_return fail(
      Code::not_found,
      concat("there is no template ", quote(name), allowed ? "" : " that this key may use"),
      allowed ? "give `base`, a snapshot, or a name from `carrel env ls` or `carrel image ls`"
              : allowed.error().hint);
}

}  // namespace carrel::frontends::e2b

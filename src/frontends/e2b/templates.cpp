#include "frontends/e2b/templates.h"
#include "lib/base/text.h"
#include "services/bookings/templates.h"
#include "services/cells/cells.h"
#include "services/conversations/interpreter_bundle.h"

namespace carrel::frontends::e2b {
namespace {

constexpr std::string_view kUsualTag = ":default";
constexpr std::string_view kInterpreterTemplate = "code-interpreter-v1";

std::optional<Booked> find_snapshot(const Request& r, std::string_view name) {
  const std::string whole = snapshot_name(*r.who(), name);
  const std::vector<Booked> found = r.sandboxes.list(*r.who(), true, [&](const Booked& each) {
    const Booking& booking = *each.booking;
    return booking.template_name == whole || concat(each.key.id, kUsualTag) == whole ||
           (!booking.build_id.empty() &&
            concat(bookings::name_part(booking.template_name), ":", booking.build_id) == whole);
  });
  return found.empty() ? std::nullopt : std::optional(found.front());
}

Task<Result<Template>> interpreter_template(const Request* r) {
  Template found{.environment = std::string(kDefaultEnvironment),
                 .variables = {{std::string(kInterpreterVariable), "1"}}};
  const EnvironmentChoice named = found.environment;
  CARREL_CO_TRY(const auto chosen,
                co_await r->services().environments.resolve(r->who(), named, ""));
  CARREL_CO_TRY(const auto image, r->services().images.find(chosen.environment->image));
  if (const Result<> usable = r->services().cells.check_available(*image); !usable)
    co_return fail(Code::not_found, usable.error().message, usable.error().hint);
  co_return found;
}

}  // namespace

std::string without_tenant(const Authority& who, std::string_view given) {
  if (given.starts_with(who.scope.tenant + "/")) given.remove_prefix(who.scope.tenant.size() + 1);
  return std::string(given);
}

std::string snapshot_name(const Authority& who, std::string_view given) {
  return concat(without_tenant(who, given), given.contains(':') ? "" : kUsualTag);
}

Result<> apply_template(const Template& found, Booking& terms) {
  terms.image = found.image;
  for (const NamedText& each :
       found.snapshot ? found.snapshot->booking->variables : found.variables) {
    if (std::ranges::count(terms.variables, each.name, &NamedText::name) == 0)
      terms.variables.push_back(each);
  }
  if (!found.snapshot) return {};
  const Booking& snapshot = *found.snapshot->booking;
  if (is_loss_of_files(snapshot.untold_loss))
    return fail(Code::conflict, "the snapshot has lost its files: " + snapshot.untold_loss,
                "delete it, and take another");
  terms.settings = snapshot.settings;
  return {};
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
  if (name == kInterpreterTemplate) co_return co_await interpreter_template(r);
  co_return fail(
      Code::not_found,
      concat("there is no template ", quote(name), allowed ? "" : " that this key may use"),
      allowed ? "give `base`, a snapshot, or a name from `carrel env ls` or `carrel image ls`"
              : allowed.error().hint);
}

}  // namespace carrel::frontends::e2b

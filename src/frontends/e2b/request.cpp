#include "frontends/e2b/request.h"
#include <algorithm>
#include <climits>
#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/policy/mounts.h"

namespace carrel::frontends::e2b {

Request::~Request() {
  if (activity) activity->exchanges.erase(&exchange);
}

std::unexpected<Error> not_running(std::string why, std::string hint) {
  return fail(Code::sandbox_lost, std::move(why), std::move(hint));
}

std::unexpected<Error> not_offered(std::string_view what, std::string instead) {
  return fail(Code::unenforceable, concat("Carrel does not offer ", what), std::move(instead));
}

Handled reply_with_nothing(Request* r) {
  return r->exchange.response.reply_text("{}", http::kJsonType);
}

Result<> never_missing(Result<> outcome) {
  if (!outcome && outcome.error().code == Code::not_found)
    outcome.error().code = Code::invalid_request;
  return outcome;
}

Result<> Request::check_no_loss(const Booking& booking) {
  if (is_third_party) return {};
  loss_being_told = booking.loss_for(who()->token);
  if (loss_being_told.empty()) return {};
  return fail(Code::conflict, loss_being_told,
              "This call did nothing; repeat it to go on with what is left");
}

Task<Result<>> Request::enter() {
  const Target target{.conversation = id, .must_exist = true};
  auto acquired = co_await exchange.conversations().acquire(who(), target);
  const std::optional<Booked> booked = sandboxes.find(id);
  if (!booked) co_return not_running("it was killed, or has reached its timeout");
  if (!acquired && !check_usable(*booked->booking, id))
    co_return not_running("it is paused", "resume it with Sandbox.connect");
  // The SDKs would take not_found for a missing file.
  if (!acquired && acquired.error().code == Code::not_found) acquired.error().code = Code::io_error;
  CARREL_CO_TRY(sandbox, std::move(acquired));
  CARREL_CO_CHECK(check_no_loss(*booked->booking));
  activity = Activity::of(*sandbox->guest());
  activity->exchanges.insert(&exchange);
  co_return exchange.cancellation.check();
}

Result<Command> sandbox_command(const Request& r, std::string_view directory) {
  const std::shared_ptr<const Booking> booking = r.sandboxes.find(r.id).value().booking;
  Command command{.variables = {"E2B_SANDBOX=true", "E2B_SANDBOX_ID=" + r.id,
                                "E2B_TEMPLATE_ID=" + booking->template_name},
                  .user = r.user,
                  .may_sudo = true};
  CARREL_TRY(command.directory,
             r.path_of(directory.empty() ? booking->settings.directory : directory));
  for (const auto& [name, value] : booking->variables)
    command.variables.push_back(concat(name, "=", value));
  return command;
}

Result<std::string> Request::path_of(std::string_view given) const {
  if (given == "~" || given.starts_with("~/")) return path_of(concat(".", given.substr(1)));
  const std::string path = resolve_against(home_of(user), given);
  CARREL_CHECK(check_path(path));
  if (std::ranges::any_of(split(path, '/'),
                          [](std::string_view name) { return name.size() > NAME_MAX; }))
    return fail(Code::invalid_request, "a name in the path is over the limit of 255 bytes",
                "use a shorter one");
  return plain_path(path);
}

}  // namespace carrel::frontends::e2b

#include "services/conversations/sandbox_factory.h"

#include "lib/base/scope.h"
#include "lib/base/text.h"

namespace carrel {

Task<Result<std::shared_ptr<LiveSandbox>>> SandboxFactory::start(const ResolvedSpec* spec,
                                                                 ResolvedBundles bundles,
                                                                 const Conversation* conversation,
                                                                 ConversationKey key,
                                                                 std::function<void()> on_launch) {
  const std::string& tenant = key.tenant;
  if (registry_.is_closing()) co_return daemon_stopping();
  CARREL_CO_TRY(const auto sources, co_await locate_for_use(&deps_.runtime, &spec->boundary));
  CARREL_CO_CHECK(deps_.placement.check_lease());
  CARREL_CO_CHECK(co_await deps_.images.obtain(spec->image));
  CARREL_CO_CHECK(co_await limiter_.reserve(tenant));
  const AtExit started([&] { limiter_.release(tenant); });
  if (on_launch) on_launch();
  const auto began = Clock::now();
  const MachineSpec machine_spec{.keep = conversation != nullptr ? Keep::keep : Keep::discard,
                                 .disk = conversation != nullptr ? conversation->disk : "",
                                 .image = spec->image,
                                 .bundles = bundles,
                                 .limits = spec->chosen.environment->limits,
                                 .remote = spec->chosen.environment->remote(),
                                 .owner = concat(tenant, "/", key.id),
                                 .user = spec->user,
                                 .build = spec->build};
  const LiveSandbox::Origin origin{
      tenant,
      conversation != nullptr ? conversation->generation : 1,
      spec->image,
      spec->image_name,
      machine_spec.limits.disk_bytes,
      machine_spec.remote ? Limits() : deps_.runtime.limits_of(Environment()),
      bundles,
      machine_spec.remote,
      spec->user,
      spec->services()};
  WarmMachine started_machine;
  if (take_warm) started_machine = take_warm(machine_spec, *spec).value_or(WarmMachine());
  auto& [machine, link, hand_over] = started_machine;
  if (!machine) {
    CARREL_CO_TRY(machine, co_await deps_.runtime.start(machine_spec));
    CARREL_CO_TRY(link, co_await connect_to_guest(&deps_.loop, machine));
  }
  const BoundaryEnforcer::Parts enforcer_parts{
      deps_.egress, deps_.runtime, deps_.event_log, key,
      spec->booking ? spec->booking->narrowing : Narrowing()};
  auto made = std::make_unique<LiveSandbox>(deps_.loop, machine, link, origin, enforcer_parts);
  if (hand_over) hand_over(*made);
  Result<> ready = co_await made->adopt(spec->chosen.environment);
  if (ready)
    ready = co_await made->enforcer().adopt(spec->chosen.environment, spec->additions, &sources);
  if (ready && registry_.is_closing()) ready = daemon_stopping();
  if (!ready) {
    // The next attempt must not mount this disk while this sandbox still has it.
    co_await made->end("it could not be set up");
    co_return std::unexpected(ready.error());
  }
  deps_.metrics.observe(kStartTime,
                        machine_spec.disk.empty() ? R"(files="blank")" : R"(files="stored")",
                        Clock::now() - began);

  made->hold_until(deps_.placement.lease_end());
  const std::shared_ptr<LiveSandbox> guest = live_.add(std::move(made));
  answer_shims(guest, enforcer_parts.key);
  co_return guest;
}

Task<Result<>> SandboxFactory::catch_up(std::shared_ptr<LiveSandbox> guest,
                                        const ResolvedSpec* spec) {
  const auto newest = deps_.environments.newest(spec->chosen.environment->name);
  if (spec->chosen.revision || !newest || newest == spec->chosen.environment) co_return Result<>();
  co_return co_await guest->enforcer().follow(newest);
}

void SandboxFactory::answer_shims(const std::shared_ptr<LiveSandbox>& guest, ConversationKey key) {
  guest->enforcer().when_called(
      [this, key = std::move(key), weak = std::weak_ptr(guest)](const wire::ShimWaiting& waiting) {
        const std::shared_ptr<LiveSandbox> caller = weak.lock();
        if (!caller) return;
        if (++caller->open_shims > wire::kMostShims)
          return caller->enforcer().end("it made too many connections to its tools");
        const wire::GuestCall accept = wire::AcceptShim{waiting.id};
        deps_.loop.spawn(serve_shim({caller->link().open(wire::encode(accept)), waiting.kind, weak,
                                     key, waiting.call, caller->principal(waiting.caller)}));
      });
}

Task<> SandboxFactory::serve_shim(ShimConnection connection) {
  // The count must drop before the channel closes, because the guest then admits the next
  // connection.
  const AtExit leave([&] {
    if (const auto guest = connection.guest.lock()) --guest->open_shims;
  });
  co_await shim_server(connection);
}

}  // namespace carrel

#include "lib/base/scope.h"
#include "lib/base/text.h"
#include "services/conversations/turn.h"

namespace carrel {

// The part of Conversations that gives a sandbox its bundles, and its programs their way to the
// tools.

Task<Result<ResolvedBundles>> Conversations::bundles_for(const ResolvedSpec* makings) {
  const std::shared_ptr<const ToolSettings> settings = makings->chosen.environment->tools;
  const ResolvedBundles bundles = co_await bundles_.resolve(settings, Bundles::Purpose::start);
  CARREL_CO_CHECK(check_declared_names(*settings, bundles));
  co_return bundles;
}

// Once for each way in which the environment differs, and taken back if it no longer does.
Task<Result<>> Conversations::tell_of_other_setup(Slot* slot) {
  const std::shared_ptr<LiveSandbox> guest = slot->guest;
  const std::shared_ptr<const ToolSettings> settings = guest->environment().tools;
  const ResolvedBundles wanted = co_await bundles_.resolve(settings, Bundles::Purpose::news);
  const std::vector<std::string> changes = bundle_changes(guest->origin().bundles, wanted);
  const std::vector<HostMount>& mounts = guest->environment().boundary.mounts;
  const bool other_mounts = !guest->enforcer().began_with(mounts);
  const std::string difference =
      concat(other_mounts ? wire::encode(mounts) : "", join(changes, ";"));
  if (difference == guest->told_difference) co_return Result<>();
  Conversation next = *slot->stored;
  std::erase_if(next.notices,
                [](const Notice& notice) { return notice.reason == Reason::stale_tools; });
  if (!difference.empty())
    next.notices =
        add_notices(next.notices, setup_moved_on(next.environment, other_mounts, changes),
                    next.generation, random_id());
  CARREL_CO_CHECK(co_await store_change(slot, std::move(next)));
  guest->told_difference = difference;
  co_return Result<>();
}

SandboxFacts Conversations::describe(const Authority& who, const LiveSandbox& guest,
                                     const ConversationKey& key) const {
  SandboxFacts facts{.state = ConversationState::running,
                     .generation = guest.origin().generation,
                     .exists = !key.id.empty(),
                     .environment = *guest.enforcer().environment(),
                     .image = guest.origin().image,
                     .shell_granted = require_shell(who).has_value(),
                     .bundles = guest.origin().bundles,
                     .booking = booking_of(key)};
  if (facts.exists) facts.conversation = key.id;
  facts.environment.image = guest.origin().image_name;
  facts.environment.limits = guest.environment().limits;
  facts.environment.limits.disk_bytes = guest.origin().disk_bytes;
  facts.environment.boundary = guest.enforcer().in_force();
  return facts;
}

std::shared_ptr<SandboxHandle> Conversations::revisit(Principal principal,
                                                      const ConversationKey& key,
                                                      std::shared_ptr<LiveSandbox> guest) {
  const auto found = slots_.find(key);
  Action give_back;
  if (found != slots_.end() && found->second->guest == guest) {
    ++found->second->callers;
    found->second->before_start.reset();
    give_back = [this, weak = std::weak_ptr(found->second)] {
      const std::shared_ptr<Slot> slot = weak.lock();
      if (!slot) return;
      --slot->callers;
      if (!slot->stored) return;
      slot->stored->last_active_ms = unix_milliseconds();
      schedule(*slot->stored, ConversationState::running);
    };
  }
  return std::make_shared<SandboxHandle>(std::move(guest), event_log_, key, std::move(principal),
                                         std::move(give_back));
}

void Conversations::answer_shims(const std::shared_ptr<LiveSandbox>& guest, ConversationKey key) {
  guest->enforcer().when_called(
      [this, key = std::move(key), weak = std::weak_ptr(guest)](const wire::ShimWaiting& waiting) {
        const std::shared_ptr<LiveSandbox> caller = weak.lock();
        if (!caller) return;
        if (++caller->open_shims > wire::kMostShims)
          return caller->enforcer().end("it made too many connections to its tools");
        const wire::GuestCall accept = wire::AcceptShim{waiting.id};
        loop_.spawn(serve_shim({caller->link().open(wire::encode(accept)), waiting.kind, weak, key,
                                waiting.call, caller->principal(waiting.caller)}));
      });
}

Task<> Conversations::serve_shim(ShimConnection visit) {
  // Before the channel closes, which is when the guest lets the next one in.
  const AtExit leave([&] {
    if (const auto guest = visit.guest.lock()) --guest->open_shims;
  });
  co_await serve_shim_(visit);
}

}  // namespace carrel

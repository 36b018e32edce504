// The part of Conversations that puts a boundary in force, and changes it.
#include <algorithm>

#include "lib/async/log.h"
#include "lib/base/text.h"
#include "services/conversations/conversations.h"
#include "services/conversations/turn.h"

namespace carrel {

Task<NoticeText> Conversations::mind_mounts(const Conversation* conversation,
                                            NoticeText notice_text) {
  const Authority owner = owner_authority();
  const EnvironmentChoice its_own;
  const auto chosen = co_await environments_.resolve(&owner, its_own, conversation->environment);
  const bool has_mounts =
      (chosen && !chosen->environment->boundary.mounts.empty()) ||
      std::ranges::count(conversation->additions, Addition::Kind::mount, &Addition::kind) > 0;
  co_return has_mounts ? beside_mounts(std::move(notice_text)) : notice_text;
}

Task<Result<>> Conversations::catch_up(std::shared_ptr<LiveSandbox> guest,
                                       const ResolvedSpec* makings) {
  const auto newest = environments_.newest(makings->chosen.environment->name);
  if (makings->chosen.revision || !newest || newest == makings->chosen.environment)
    co_return Result<>();
  co_return co_await guest->enforcer().follow(newest);
}

Task<> Conversations::spread(std::shared_ptr<const Environment> revision) {
  std::vector<std::shared_ptr<BoundaryEnforcer>> enforcers;
  for (const LiveSandbox* guest : guests_) {
    if (guest->alive() && guest->environment().name == revision->name)
      enforcers.push_back(guest->enforcer().shared_from_this());
  }
  for (const auto& enforcer : enforcers) {
    const Result<> adopted = co_await enforcer->follow(revision);
    // It must not go on under rules that have been withdrawn.
    if (!adopted)
      enforcer->end("its new rules could not be put in force: " + adopted.error().message);
  }
  listener_.revised(*revision);
}

Task<Result<>> Conversations::widen(std::shared_ptr<SandboxHandle> sandbox, Addition approved) {
  const std::shared_ptr<BoundaryEnforcer> enforcer = sandbox->enforcer().shared_from_this();
  std::optional<Turn> turn;
  if (!sandbox->key().id.empty()) {
    CARREL_CO_TRY(Turn taken, co_await take_turn(sandbox->key()));
    turn.emplace(std::move(taken));
  }
  if (!sandbox->alive())
    co_return fail(Code::sandbox_lost, "the sandbox that asked has ended",
                   "the agent can ask again");
  CARREL_CO_CHECK(co_await enforcer->approve(approved));
  if (!turn) co_return Result<>();
  Conversation next = *turn->stored();
  next.additions = enforcer->additions();
  const Result<> stored = co_await store_change(&turn->slot(), std::move(next));
  // It must not keep what it is about to be told it did not get.
  if (!stored) enforcer->end("an approval could not be recorded");
  co_return stored;
}

Task<Result<Denials>> Conversations::denials(Who who, std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  event_log_.flush();
  CARREL_CO_TRY(Denials denials, co_await store_.list_denials(turn.key()));
  denials.unobserved = turn.stored() != nullptr && is_rented_disk(turn.stored()->disk);
  co_return denials;
}

}  // namespace carrel

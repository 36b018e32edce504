// The part of Conversations that puts a boundary in force, and changes it.
#include <algorithm>

#include "lib/async/log.h"
#include "lib/base/text.h"
#include "services/conversations/conversations.h"
#include "services/conversations/turn.h"

namespace carrel {

Task<Tidings> Conversations::mind_mounts(const Conversation* conversation, Tidings tidings) {
  const Authority owner = owner_authority();
  const EnvironmentChoice its_own;
  const auto chosen = co_await environments_.resolve(&owner, its_own, conversation->environment);
  const bool has_mounts =
      (chosen && !chosen->environment->boundary.mounts.empty()) ||
      std::ranges::count(conversation->additions, Addition::Kind::mount, &Addition::kind) > 0;
  co_return has_mounts ? beside_mounts(std::move(tidings)) : tidings;
}

Task<Result<>> Conversations::catch_up(std::shared_ptr<Guest> guest, const Makings* makings) {
  const auto newest = environments_.newest(makings->chosen.environment->name);
  if (makings->chosen.revision || !newest || newest == makings->chosen.environment)
    co_return Result<>();
  co_return co_await guest->warden().follow(newest);
}

Task<> Conversations::spread(std::shared_ptr<const Environment> revision) {
  std::vector<std::shared_ptr<Warden>> wardens;
  for (const Guest* guest : guests_) {
    if (guest->alive() && guest->environment().name == revision->name)
      wardens.push_back(guest->warden().shared_from_this());
  }
  for (const auto& warden : wardens) {
    const Result<> adopted = co_await warden->follow(revision);
    // It must not go on under rules that have been withdrawn.
    if (!adopted)
      warden->end("its new rules could not be put in force: " + adopted.error().message);
  }
  listener_.revised(*revision);
}

Task<Result<>> Conversations::widen(std::shared_ptr<Sandbox> sandbox, Addition approved) {
  const std::shared_ptr<Warden> warden = sandbox->warden().shared_from_this();
  std::optional<Turn> turn;
  if (!sandbox->key().id.empty()) {
    CARREL_CO_TRY(Turn taken, co_await take_turn(sandbox->key()));
    turn.emplace(std::move(taken));
  }
  if (!sandbox->alive())
    co_return fail(Code::sandbox_lost, "the sandbox that asked has ended",
                   "the agent can ask again");
  CARREL_CO_CHECK(co_await warden->approve(approved));
  if (!turn) co_return Result<>();
  Conversation next = *turn->stored();
  next.additions = warden->additions();
  const Result<> stored = co_await store_change(&turn->slot(), std::move(next));
  // It must not keep what it is about to be told it did not get.
  if (!stored) warden->end("an approval could not be recorded");
  co_return stored;
}

Task<Result<Denials>> Conversations::denials(Who who, std::string id) {
  CARREL_CO_TRY(const Turn turn, co_await take_turn(who, std::move(id)));
  CARREL_CO_CHECK(require_shell(*who));
  journal_.flush();
  CARREL_CO_TRY(Denials denials, co_await store_.list_denials(turn.key()));
  denials.unobserved = turn.stored() != nullptr && is_rented_disk(turn.stored()->disk);
  co_return denials;
}

}  // namespace carrel

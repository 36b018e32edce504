#include "services/conversations/allowances.h"

#include "lib/base/files.h"
#include "lib/base/text.h"
#include "model/environment/start_point.h"
#include "model/policy/allow_entries.h"
#include "model/policy/presets.h"

namespace carrel {
namespace {

bool names_path(std::string_view target) {
  return !is_preset(target) && !names_requests(target) && !target.contains("://") &&
         (target.contains('/') || target.starts_with('.'));
}

Result<Addition> host_addition(std::string_view target) {
  CARREL_TRY(std::string entry, parse_allow_entry(target));
  return Addition{Addition::Kind::host, std::move(entry)};
}

}  // namespace

Task<Result<Addition>> Allowances::allow(Who who, std::string id, std::string target) {
  CARREL_CO_CHECK(co_await services_.conversations.find(who, id));
  CARREL_CO_CHECK(require_admin(*who, "widen a boundary"));
  CARREL_CO_CHECK(check_path(target));
  Target wanted{.conversation = std::move(id), .must_exist = true};
  if (!names_path(target)) {
    CARREL_CO_TRY(wanted.additions.emplace_back(), host_addition(target));
  }
  CARREL_CO_TRY(const auto sandbox, co_await services_.conversations.acquire(who, wanted));
  BoundaryEnforcer& enforcer = sandbox->enforcer();
  if (names_path(target)) {
    const std::string path = sandbox->guest()->start().resolve(target);
    CARREL_CO_TRY(std::optional<Addition> opening,
                  widening_for(enforcer.in_force(), DenialKind::path, path));
    if (!opening) co_return Addition{Addition::Kind::approved_path, plain_path(path)};
    if (enforcer.denial_tracker().wanted_folder(opening->target)) opening->target += "/";
    CARREL_CO_CHECK(co_await services_.conversations.widen(sandbox, *opening));
    wanted.additions.push_back(*opening);
  }
  const Addition& added = wanted.additions.front();
  enforcer.denial_tracker().record_approval(added, enforcer.in_force(), asked_by(*who));
  const std::vector<Approval> waiting = approvals_.list(*who);
  for (const Approval& each : waiting) {
    if (each.conversation != sandbox->key() || each.kind == DenialKind::tool) continue;
    const auto lacking = widening_for(enforcer.in_force(), each.kind, each.target);
    if (lacking && !*lacking) std::ignore = co_await approvals_.decide(who, each.id, true);
  }
  co_return added;
}

Task<Result<Addition>> Allowances::remove(Who who, std::string id, std::string target) {
  CARREL_CO_TRY(const ConversationLock lock, co_await services_.registry.lock(who, std::move(id)));
  CARREL_CO_CHECK(require_admin(*who, "narrow a boundary"));
  CARREL_CO_CHECK(check_path(target));
  CARREL_CO_TRY(const Boundary boundary, co_await services_.resolver.boundary_of(lock.row()));
  const bool is_path = names_path(target);
  Addition gone{Addition::Kind::approved_path};
  if (is_path) {
    gone.target = plain_path(
        resolve_against(start_directory(Environment(), Image(), boundary.mounts), target));
  } else {
    CARREL_CO_TRY(gone, host_addition(target));
  }
  std::vector<Addition> additions = lock.row()->additions;
  const auto is_it = [&](const Addition& each) {
    return is_path ? each.kind == Addition::Kind::approved_path &&
                         is_within(plain_path(each.target), gone.target)
                   : each.denial_kind() == DenialKind::network && each.target == gone.target;
  };
  const auto is_its_mount = [&](const Addition& each) {
    return is_path && (each.is_mount() || each.kind == Addition::Kind::toolchain) &&
           each.target == gone.target;
  };
  // Taking back what was allowed at the top of a mount must not take the mount too.
  const bool was_allowed = std::ranges::count(additions, gone.target, &Addition::target) > 1;
  const size_t count =
      std::erase_if(additions, is_it) + (was_allowed ? 0 : std::erase_if(additions, is_its_mount));
  if (count == 0)
    co_return fail(
        Code::not_found, concat(quote(gone.target), " was not added to this conversation"),
        "`carrel show` lists what was; what its environment allows is changed in that file");
  if (is_path)
    CARREL_CO_CHECK(
        co_await services_.registry.put_to_sleep_if_idle(&lock, "a path was taken away from it"));
  Conversation next = *lock.row();
  next.additions = additions;
  CARREL_CO_CHECK(co_await services_.registry.save(&lock, std::move(next)));
  services_.deps.event_log.record(
      lock.key(), "narrowed",
      asked_by(*who).add("kind", denial_kind_name(gone.denial_kind())).add("target", gone.target));
  if (!lock.entry().is_alive()) co_return gone;
  const std::shared_ptr<LiveSandbox> guest = lock.entry().sandbox();
  const Result<> adopted = co_await guest->enforcer().adopt(nullptr, additions);
  if (!adopted)
    guest->enforcer().end("its new rules could not be put in force: " + adopted.error().message);
  co_return gone;
}

}  // namespace carrel
